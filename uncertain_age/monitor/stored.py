"""A monitor's fitted parts as the named arrays of a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.monitor import measures
from uncertain_age.monitor.reference import MEASURES
from uncertain_age.storage.bundle import DESCRIPTION
from uncertain_age.storage.files import read_json

KIND = "monitor"


def to_arrays(parts: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The fields of dataclasses as `part.field`, leaving out whatever is None."""
    return {
        f"{name}.{key}": np.array(value, order="C")
        for name, part in parts.items()
        for key, value in (vars(part) if part else {}).items()
        if value is not None
    }


def from_arrays(arrays: Mapping[str, np.ndarray], kinds: Mapping[str, Any]) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        name, _, member = key.partition(".")
        parts.setdefault(name, {})[member] = array if array.ndim else array.item()
    return {name: kinds[name](**members) for name, members in parts.items()}


def check_shapes(arrays: Mapping[str, np.ndarray], classes: int, frame_shift: float) -> None:
    """Raise ValueError for an array of the wrong shape, which NumPy might broadcast in silence."""
    count, delays = len(MEASURES), len(measures.delays(frame_shift))
    frequent, units, centres, cases = (
        len(arrays.get(name, ()))
        for name in (
            *("reference.frequent", "reference.hidden_mean"),
            *("predictor.centres", "predictor.errors"),
        )
    )
    shapes = {
        "silent": (classes,),
        "frequent": (frequent,),
        "coactivation": (frequent, frequent),
        "hidden_mean": (units,),
        "hidden_whitener": (units, units),
        "whitener": (count, count),
        "merits": (101,),
        "lengths": (2, 2),
        "centres": (centres, count),
        "coefficients": (1 + count + centres,),
        "variance": (4,),
        **dict.fromkeys(("curve", "same"), (delays,)),
        **dict.fromkeys(("mean", "scale", "floor"), (count,)),
        **dict.fromkeys(("errors", "weights"), (cases,)),
    }
    for name, array in arrays.items():
        if array.shape != (shape := shapes.get(name.partition(".")[2], ())):
            raise ValueError(f"its weights do not match it: {name} is {array.shape}, not {shape}")


def check_replaceable(folder: Path) -> None:
    """A monitor may take the place of another, but of no other model."""
    if (path := folder / DESCRIPTION).exists():
        found = read_json(path)
        if not isinstance(found, dict) or found.get("kind") != KIND:
            raise InputError(f"{folder}: holds a model that is no monitor; use a new folder")

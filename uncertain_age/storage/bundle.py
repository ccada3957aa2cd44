"""A versioned folder of safetensors weights and a JSON description. Nothing is pickled."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from uncertain_age.errors import InputError
from uncertain_age.storage.files import atomic_write, encode_json, read_json, write_bytes
from uncertain_age.storage.stamps import bytes_digest, content_digest, digest

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
_SEAL = "description_sha256"  # a changed digit would else give wrong answers in silence


def save_bundle(folder: Path, description: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
    data = safetensors.numpy.save(weights)
    header = {"format_version": FORMAT_VERSION, "weights_sha256": bytes_digest(data)}
    plain = json.loads(json.dumps(header | description | header))  # as it will be read back
    # Both are written before either is replaced, so a full disk costs no earlier model.
    with atomic_write(folder / DESCRIPTION) as stream:
        stream.write(encode_json(plain | {_SEAL: digest(plain)}))
        stream.flush()
        write_bytes(folder / WEIGHTS, data)


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if not path.is_file():
        raise InputError(f"{folder}: not a finished model folder: it has no {DESCRIPTION}")
    description = read_json(path)
    version = description.get("format_version") if isinstance(description, dict) else None
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: format version {version!r}, but this release reads version {FORMAT_VERSION}"
        )
    if _SEAL in description and description.pop(_SEAL) != digest(description):
        raise InputError(f"{path}: damaged or edited: it does not match its {_SEAL}")
    return dict(description)


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Blame the description for what goes wrong while its fields are taken up."""
    try:
        yield
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RuntimeError) as e:
        cause = f"it lacks {e}" if isinstance(e, KeyError) else str(e).partition("\n")[0]
        raise InputError(f"{folder / DESCRIPTION}: damaged: {cause}") from None


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    if content_digest(folder / WEIGHTS) != read_description(folder).get("weights_sha256"):
        raise InputError(f"{folder / WEIGHTS}: missing, or not the file that {DESCRIPTION} names")
    return safetensors.numpy.load_file(folder / WEIGHTS)


def bundle_checksum(folder: Path) -> str:
    """Covers the description, and through it the weights."""
    return digest(read_description(folder))

"""A system's YAML file: its features, network and training schedule."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from uncertain_age.errors import InputError, UsageError
from uncertain_age.features.options import PART_NAMES, FeatureOptions, MfccOptions, PitchOptions
from uncertain_age.storage.files import read_text

log = logging.getLogger(__name__)
T = TypeVar("T")
_PAPER_PARTS, _ENSEMBLE_PARTS = ("features", "network", "training"), ("encoder", "ensemble")
_RANGES = {  # the least and the most, which is far above any use
    **dict.fromkeys(("lstm_units", "units", "embedding", "loss_stride"), (1, 10_000)),
    **dict.fromkeys(("lstm_layers", "layers", "members_a_fold"), (1, 100)),
    **dict.fromkeys(("chunk_frames", "batch_frames", "epochs"), (1, 10**7)),
    **dict.fromkeys(("weight_decay", "degradation", "speaker_loss"), (0, 100)),
    "dense_units": (2, 10_000),
    "dropout": (0, 0.99),
    "folds": (2, 100),
    "learning_rate": (1e-9, 1),
    "seed": (0, 2**32 - 1),
    "validation_share": (0.001, 0.5),
}


@dataclass(frozen=True)
class NetworkOptions:
    lstm_layers: int
    lstm_units: int
    dense_units: int  # the second dense layer has half as many
    dropout: float


@dataclass(frozen=True)
class TrainingOptions:
    epochs: int
    learning_rate: float
    chunk_frames: int
    batch_frames: int
    loss_stride: int
    validation_share: float
    seed: int


@dataclass(frozen=True)
class EncoderOptions:
    name: str  # on the Hugging Face hub, or a folder
    layers: int


@dataclass(frozen=True)
class EnsembleOptions:
    folds: int  # of the speakers
    members_a_fold: int  # that leave it out; deep and shallow in turn
    units: int
    embedding: int
    epochs: int
    learning_rate: float
    weight_decay: float
    degradation: float  # scales the chance of each harm to a training crop
    speaker_loss: float  # the weight of telling the speakers apart
    seed: int


@dataclass(frozen=True)
class EnsembleSystem:
    name: str
    encoder: EncoderOptions | None  # None for compact
    training: EnsembleOptions

    @property
    def kind(self) -> str:
        return "encoder" if self.encoder else "compact"


@dataclass(frozen=True)
class PaperSystem:
    name: str
    features: FeatureOptions
    network: NetworkOptions
    training: TrainingOptions
    kind = "paper"


def load_system(name: str, *conf_dirs: Path) -> PaperSystem | EnsembleSystem:
    """`name` is a YAML file, or the stem of one in `conf_dirs`, of which the last wins."""
    if name.endswith((".yaml", ".yml")):
        folders, file_name = [Path(name).parent], Path(name).name
    else:
        folders, file_name = list(conf_dirs[::-1]) or [Path("conf")], f"{name}.yaml"

    def find(file: str) -> Path:
        return next((f / file for f in folders if (f / file).is_file()), folders[-1] / file)

    if not (path := find(file_name)).is_file():
        known = ", ".join(sorted(p.stem for f in folders for p in f.glob("*.yaml"))) or "none"
        raise UsageError(f"no system '{name}'; the systems in {folders[-1]} are: {known}")
    try:
        document = yaml.compose(read_text(path), yaml.BaseLoader)  # nodes know their lines
        parts = _entries(document, "the file", (), (*_PAPER_PARTS, *_ENSEMBLE_PARTS))
        if parts.keys() & _ENSEMBLE_PARTS:
            return _ensemble(path.stem, _entries(document, "the file", ["ensemble"], ["encoder"]))
        parts = _entries(document, "the file", _PAPER_PARTS)
        named = _entries(parts["features"], "features", PART_NAMES)
        return PaperSystem(
            path.stem,
            _features({n: find(_value(node, n, str)) for n, node in named.items()}, path.parent),
            _section(NetworkOptions, parts, "network"),
            _section(TrainingOptions, parts, "training"),
        )
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None


def _ensemble(name: str, parts: Mapping[str, yaml.Node]) -> EnsembleSystem:
    if "encoder" not in parts:
        return EnsembleSystem(name, None, _section(EnsembleOptions, parts, "ensemble"))
    # It has no frame layers, and its audio is degraded in the features stage.
    options = _section(EnsembleOptions, parts, "ensemble", units=1, degradation=0)
    return EnsembleSystem(name, _section(EncoderOptions, parts, "encoder"), options)


def _features(files: Mapping[str, Path], own_folder: Path) -> FeatureOptions:
    for file in files.values():
        if file.parent != own_folder:
            log.info("using %s instead of the system's own", file)
    if files["mfcc"].parent == own_folder or files["pitch"].parent != own_folder:
        return FeatureOptions.read(files)
    # Most Kaldi recipes have an mfcc.conf but no pitch.conf, so pitch follows the former.
    mfcc = MfccOptions.read(files["mfcc"])
    shared = ("sample_frequency", "frame_length", "frame_shift", "snip_edges")
    pitch = replace(PitchOptions.read(files["pitch"]), **{n: getattr(mfcc, n) for n in shared})
    others = {part: file for part, file in files.items() if part not in ("mfcc", "pitch")}
    return replace(FeatureOptions.read(others), mfcc=mfcc, pitch=pitch)


def _refusal(node: yaml.Node | None, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark if node else None)


def _entries(
    node: yaml.Node | None, title: str, needed: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, yaml.Node]:
    names, entries = [*needed, *optional], {}
    if not isinstance(node, yaml.MappingNode):
        raise _refusal(node, f"{title} must hold lines such as `{names[0]}: ...`")
    for key, value in node.value:
        if (name := _value(key, "a key", str)) not in names:
            raise _refusal(key, f"unknown key {name!r} in {title}; its keys are {', '.join(names)}")
        if name in entries:
            raise _refusal(key, f"{name} is given twice in {title}")
        entries[name] = value
    if missing := [name for name in needed if name not in entries]:
        raise _refusal(node, f"{title} lacks {', '.join(missing)}")
    return entries


def _value(node: yaml.Node, name: str, kind: Any) -> Any:
    if not isinstance(node, yaml.ScalarNode) or not node.value:
        raise _refusal(node, f"{name} needs one value")
    if kind is str:
        return node.value
    least, most = _RANGES[name]
    with suppress(ValueError):
        if least <= (value := kind(node.value)) <= most:
            return value
    wanted = "a whole number" if kind is int else "a number"
    raise _refusal(node, f"{name} must be {wanted} from {least} to {most}, not {node.value!r}")


def _section(kind: type[T], parts: Mapping[str, yaml.Node], title: str, **fixed: Any) -> T:
    types = {field.name: field.type for field in fields(kind) if field.name not in fixed}  # type: ignore[arg-type]
    entries = _entries(parts[title], title, list(types))
    return kind(**fixed, **{name: _value(entries[name], name, types[name]) for name in types})

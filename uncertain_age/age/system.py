"""A system's YAML file: its features, network and training schedule."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from uncertain_age.errors import InputError, UsageError
from uncertain_age.features.options import PART_NAMES, FeatureOptions, MfccOptions, PitchOptions
from uncertain_age.storage.files import read_text

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class NetworkOptions:
    lstm_layers: int
    lstm_units: int
    dense_units: int  # the second dense layer has half as many
    dropout: float

    def __post_init__(self) -> None:
        if min(self.lstm_layers, self.lstm_units, self.dense_units // 2) < 1:
            raise ValueError("layers and units must be positive")
        if not 0 <= self.dropout < 1:
            raise ValueError("dropout must be at least 0 and below 1")


@dataclass(frozen=True)
class TrainingOptions:
    epochs: int
    learning_rate: float
    chunk_frames: int
    batch_frames: int
    loss_stride: int
    validation_share: float
    seed: int

    def __post_init__(self) -> None:
        for name in ("epochs", "learning_rate", "chunk_frames", "batch_frames", "loss_stride"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive")
        if not 0 < self.validation_share <= 0.5 or self.seed < 0:
            raise ValueError("validation_share must be above 0 and at most 0.5; seed at least 0")


@dataclass(frozen=True)
class EncoderOptions:
    name: str  # on the Hugging Face hub, or a folder
    layers: int

    def __post_init__(self) -> None:
        if self.layers < 1:
            raise ValueError("layers must be positive")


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

    def __post_init__(self) -> None:
        sizes = self.members_a_fold, self.units, self.embedding, self.epochs, self.learning_rate
        if self.folds < 2 or min(sizes) <= 0:
            raise ValueError("folds must be at least 2; sizes, epochs and learning_rate positive")
        if min(self.weight_decay, self.degradation, self.speaker_loss, self.seed) < 0:
            raise ValueError("no option of the ensemble may be negative")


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
        document = yaml.safe_load(read_text(path))
        if isinstance(document, Mapping) and "ensemble" in document:
            return _ensemble(path.stem, document)
        _check_keys(document, ("features", "network", "training"), "the file")
        _check_keys(document["features"], PART_NAMES, "features")
        files = {part: find(str(file)) for part, file in document["features"].items()}
        return PaperSystem(
            path.stem,
            _features(files, path.parent),
            _section(NetworkOptions, document, "network"),
            _section(TrainingOptions, document, "training"),
        )
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None


def _ensemble(name: str, document: Mapping[str, Any]) -> EnsembleSystem:
    _check_keys({"encoder": None, **document}, ("encoder", "ensemble"), "the file")
    if "encoder" not in document:
        return EnsembleSystem(name, None, _section(EnsembleOptions, document, "ensemble"))
    # It has no frame layers, and its audio is degraded in the features stage.
    options = _section(EnsembleOptions, document, "ensemble", units=1, degradation=0)
    return EnsembleSystem(name, _section(EncoderOptions, document, "encoder"), options)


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


def _check_keys(section: Any, names: tuple[str, ...], title: str) -> None:
    keys = set(section) if isinstance(section, Mapping) else set()
    if unknown := sorted(map(str, keys - set(names))):
        raise ValueError(f"unknown key '{unknown[0]}' in {title}; its keys are {', '.join(names)}")
    if missing := [name for name in names if name not in keys]:
        raise ValueError(f"{title} lacks {', '.join(missing)}")


def _section(kind: type[T], document: Mapping[str, Any], title: str, **fixed: Any) -> T:
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}  # type: ignore[arg-type]
    _check_keys(document[title], tuple(name for name in types if name not in fixed), title)
    values = dict(fixed)
    for name, value in document[title].items():
        try:
            values[name] = types[name](str(value))  # YAML takes 2e-3 for a string
        except ValueError:
            raise ValueError(f"{title}.{name} must be {types[name].__name__}: {value}") from None
    return kind(**values)

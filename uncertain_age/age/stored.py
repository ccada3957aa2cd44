"""What every model folder says about itself, whatever its system."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uncertain_age.errors import InputError, UsageError
from uncertain_age.storage.bundle import opening, read_description
from uncertain_age.storage.stamps import digest
from uncertain_age.uncertainty.conformal import Scores


@dataclass
class StoredModel:
    folder: Path
    description: Mapping[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "StoredModel":
        return cls(folder, read_description(folder))

    def __post_init__(self) -> None:
        self.checksum = digest(self.description)  # it covers the weights through theirs
        if (kind := self.description.get("kind")) in ("monitor", "phones"):
            raise InputError(f"{self.folder}: holds a {kind} model, not an age model")
        with opening(self.folder):
            self._parse()

    def _parse(self) -> None:
        data, intervals = self.description["data"], self.description.get("intervals")
        self.name = f"{self.description['name']}@{self.checksum[:12]}"
        self.kind: str = (self.description["features"] or {}).get("kind", "paper")
        self.prior: list[float] = data["age_prior"]
        self.speakers: set[str] = {*data["training_speakers"], *data["validation_speakers"]}
        self.calibration_speakers: set[str] = set(data.get("calibration_speakers", ()))
        self.scale: float = float(intervals["scale"]) if intervals else 1.0  # on every σ
        self.scores = Scores(**intervals["scores"]) if intervals else None

    def check_level(self, level: float) -> None:
        if not 0 < level < 1:
            raise UsageError(f"the level must be above 0 and below 1, such as 0.9, not {level}")
        try:
            if self.scores:
                self.scores.quantile(level)
        except ValueError as error:
            raise UsageError(f"{self.folder}: {error}") from None

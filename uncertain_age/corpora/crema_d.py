"""CREMA-D: acted emotion in English (ODbL 1.0)."""

from collections.abc import Iterator
from pathlib import Path

from uncertain_age.audio.decode import AUDIO_SUFFIXES
from uncertain_age.corpora.clips import Clip, Dropped
from uncertain_age.corpora.delimited import code, read_rows
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import Age, parse_sex


def read(folder: Path) -> Iterator[Clip | Dropped]:
    actors: dict[str, tuple[str, Age, str | None]] = {}
    for where, row in read_rows(folder / "VideoDemographics.csv", ("actorid", "age", "sex")):
        try:
            listed = where, Age.parse(row["age"]), parse_sex(row["sex"])
            if (first := actors.setdefault(code(row["actorid"]), listed))[1:] != listed[1:]:
                raise ValueError(f"this actor has another age or sex at {first[0]}")
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
    for path in sorted((folder / "AudioWAV").iterdir()):
        parts = path.stem.split("_")  # actor, sentence, emotion, intensity
        if path.suffix.lower() not in AUDIO_SUFFIXES or path.name.startswith("."):
            continue
        if len(parts) < 4 or parts[0] not in actors:
            yield Dropped("its name has no actor of VideoDemographics.csv")
            continue
        where, age, sex = actors[parts[0]]
        slices = {"corpus": "crema_d", "emotion": parts[2]} | ({"sex": sex} if sex else {})
        yield Clip(path, f"crema{parts[0]}", age, where, slices)

"""VoxCeleb2 with the labels of AgeVoxCeleb, which are for evaluation only."""

from collections.abc import Iterator
from pathlib import Path

from uncertain_age.corpora.clips import Clip, Dropped, find_audio
from uncertain_age.errors import InputError
from uncertain_age.kaldi.labels import Age
from uncertain_age.kaldi.tables import read_table

# The labels' split is not VoxCeleb2's, so either part may hold a clip.
_AUDIO_FOLDERS = ("dev/aac", "test/aac", "aac", ".")


def read(folder: Path) -> Iterator[Clip | Dropped]:
    tables = [path for split in ("train", "test") for path in folder.glob(f"utt2age.{split}")]
    if not tables:
        raise InputError(f"{folder}: has no utt2age.train or utt2age.test; copy or link them here")
    for table in tables:
        for key, age in read_table(table, Age.parse).items():
            copies = (find_audio(folder / part / f"{key}.m4a") for part in _AUDIO_FOLDERS)
            if path := next(filter(None, copies), None):
                slices = {"corpus": "agevoxceleb", "split": table.suffix[1:]}
                yield Clip(path, key.partition("/")[0], age, f"{table}: {key}", slices)
            else:
                yield Dropped(f"no audio file in {', '.join(_AUDIO_FOLDERS)} under {folder}")

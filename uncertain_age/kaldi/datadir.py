"""Kaldi data directories, with ages."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import Location
from uncertain_age.kaldi.labels import Age, parse_sex
from uncertain_age.kaldi.sources import AudioLoader, Segment, Source, parse_seconds
from uncertain_age.kaldi.tables import encode_table, one_word, parse_table, read_table
from uncertain_age.storage.files import locked, read_json, read_text, write_bytes
from uncertain_age.storage.stamps import Stamp, digest

T = TypeVar("T")

# Any other `utt2<name>` is a slice: a label by which results are broken down.
_NOT_SLICES = frozenset({"spk", "age", "age_range", "dur", "num_frames", "uniq", "warp", "error"})
_TABLE_NAME = re.compile(r"(utt2|spk2|reco2)\w+|(wav|feats|vad|cmvn)\.scp|segments|text")
_UNFINISHED = ".unfinished"  # is there while tables are being replaced
_LONGEST_SLICE = 200  # bytes of a name; file systems allow 255


@dataclass(frozen=True)
class Utterance:
    id: str
    speaker: str
    source: Source | None = None
    segment: Segment | None = None
    age: Age | None = None
    slices: Mapping[str, str] = field(default_factory=dict)
    text: str | None = None
    seconds: float | None = None
    feats: Location | None = None
    vad: Location | None = None
    error: str | None = None  # why it has no features

    @property
    def corpus(self) -> str:
        return self.slices.get("corpus", "")

    @property
    def recording(self) -> str:
        """Its key in wav.scp."""
        return self.segment.recording if self.segment else self.id

    def load(self, loader: AudioLoader | None = None) -> tuple[np.ndarray, int]:
        """One channel of samples, and their rate. Share a loader between a recording's segments."""
        if self.source is None:
            raise InputError(f"{self.id}: has no audio in wav.scp")
        return (loader or AudioLoader()).load(self.source, self.segment)


def slice_name(label: str) -> str:
    """A name whose `utt2<name>` is a plain file name that has no other meaning."""
    name = re.sub(r"\W+", "_", label) or "_"
    if len(name.encode()) > _LONGEST_SLICE:  # such as a survey's question
        return f"{name[:40]}_{digest(name)}"
    return f"{name}_label" if name in _NOT_SLICES else name


def read_data_dir(folder: Path) -> list[Utterance]:
    """The utterances of utt2spk, sorted. Surplus lines in other tables are ignored."""
    _require_finished(folder)
    if not (folder / "utt2spk").is_file():
        raise InputError(f"{folder}: not a Kaldi data directory: it has no utt2spk")

    def optional(name: str, parse: Callable[[str], T]) -> dict[str, T]:
        return read_table(folder / name, parse) if (folder / name).is_file() else {}

    speakers = read_table(folder / "utt2spk", one_word)
    if not speakers:
        raise InputError(f"{folder / 'utt2spk'}: lists no utterances")
    sources, segments = optional("wav.scp", Source), optional("segments", Segment.parse)
    ages, speaker_ages = _read_ages(folder), optional("spk2age", Age.parse)
    sexes = optional("spk2gender", parse_sex)
    slices = {
        name: read_table(path, str)
        for path in sorted(folder.glob("utt2*"))
        if _TABLE_NAME.fullmatch(path.name) and (name := path.name[4:]) not in _NOT_SLICES
    }
    seconds, errors = optional("utt2dur", parse_seconds), optional("utt2error", str)
    feats, vads = optional("feats.scp", Location.parse), optional("vad.scp", Location.parse)
    texts = _read_transcripts(folder / "text")

    segmented, utterances = (folder / "segments").is_file(), []
    for key, speaker in sorted(speakers.items()):
        if segmented and key not in segments:
            raise InputError(f"{folder / 'segments'}: lacks {key}, which utt2spk lists")
        recording = segments[key].recording if segments else key
        if sources and recording not in sources:
            raise InputError(f"{folder / 'wav.scp'}: lacks {recording}, which {key} needs")
        labels = {name: table[key] for name, table in slices.items() if key in table}
        if sex := sexes.get(speaker):
            labels.setdefault("sex", sex)
        utterances.append(
            Utterance(
                id=key,
                speaker=speaker,
                source=sources.get(recording),
                segment=segments.get(key),
                age=ages.get(key) or speaker_ages.get(speaker),
                slices=labels,
                text=texts.get(key),
                seconds=seconds.get(key),
                feats=feats.get(key),
                vad=vads.get(key),
                error=errors.get(key),
            )
        )
    return utterances


def read_recordings(folder: Path) -> list[Utterance]:
    """Like `read_data_dir`, but without utt2spk each segment or recording is its own speaker."""
    if (folder / "utt2spk").is_file():
        return read_data_dir(folder)
    _require_finished(folder)
    segments = folder / "segments" if (folder / "segments").is_file() else None
    if not (utterances := list_recordings(read_table(folder / "wav.scp", Source), segments)):
        raise InputError(f"{segments or folder / 'wav.scp'}: is empty")
    return utterances


def list_recordings(sources: Mapping[str, Source], segments: Path | None) -> list[Utterance]:
    """Each segment, or else each entry of wav.scp, as its own speaker and in the file's order."""
    if not segments:
        return [Utterance(key, key, source) for key, source in sources.items()]
    table = read_table(segments, Segment.parse)
    return [Utterance(key, key, sources.get(s.recording), s) for key, s in table.items()]


def _require_finished(folder: Path) -> None:
    if (folder / _UNFINISHED).exists():
        raise InputError(
            f"{folder}: is half written, as its {_UNFINISHED} says; run the command that makes it "
            "again"
        )


def _read_ages(folder: Path) -> dict[str, Age]:
    """utt2age holds one number, as other recipes expect; utt2age_range adds the bounds."""
    if not (folder / "utt2age").is_file():
        return {}
    ages = read_table(folder / "utt2age", Age.parse)
    if (path := folder / "utt2age_range").is_file():
        for key, bounds in read_table(path, Age.parse).items():
            if key in ages:
                if abs(ages[key].midpoint - bounds.midpoint) > 1e-3:
                    raise InputError(f"{path}: {key}: utt2age has {ages[key]}, not mid-{bounds}")
                ages[key] = bounds
    return ages


def _read_transcripts(path: Path) -> dict[str, str]:
    text = read_text(path) if path.is_file() else ""
    return parse_table(text, path, lambda words: " ".join(words.split()), may_be_empty=True)


def write_data_dir(
    folder: Path,
    utterances: Sequence[Utterance],
    keep_old: bool = True,
    beside: Mapping[str, bytes] | None = None,
    before_change: Callable[[], None] = lambda: None,
) -> bool:
    """Replace the folder's tables, moving the old ones to `.backup`; False if already done.

    `beside` holds further files that come and go with the tables, by name.
    """
    tables, files = _as_tables(utterances), dict(beside or {})
    stamp = Stamp(folder, "tables", digest(tables, *files.items()))
    with locked(folder):
        if stamp.is_current() and not (folder / _UNFINISHED).exists():
            return False
        files |= {name: encode_table(table) for name, table in tables.items()}
        ours = set(files)
        with suppress(FileNotFoundError, InputError, LookupError, TypeError):
            ours.update(read_json(stamp.path)["outputs"])
        # All is on the disk before anything is replaced, so a full disk leaves the old tables.
        with _staged(folder / ".staged", files) as staged:
            before_change()
            (folder / _UNFINISHED).touch()
            old = [p for p in folder.iterdir() if p.name in ours or _TABLE_NAME.fullmatch(p.name)]
            # Kaldi's tools know nothing of the mark. For them, utt2spk goes first and comes last.
            for path in sorted(old, key=lambda path: path.name != "utt2spk"):
                (back_up if keep_old else Path.unlink)(path)
            stamp.write(folder / name for name in files)
            for name in sorted(files, key=lambda name: name == "utt2spk"):
                (staged / name).replace(folder / name)
        (folder / _UNFINISHED).unlink()
    return True


@contextmanager
def _staged(folder: Path, files: Mapping[str, bytes]) -> Iterator[Path]:
    try:
        for name, data in files.items():
            write_bytes(folder / name, data)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def back_up(path: Path) -> None:
    """Move a table to `.backup`, under a numbered name if an earlier copy is there."""
    if path.is_file():
        backups = path.parent / ".backup"
        backups.mkdir(exist_ok=True)
        target, number = backups / path.name, 0
        while target.exists():
            number += 1
            target = backups / f"{path.name}.{number}"
        path.rename(target)


def _as_tables(utterances: Sequence[Utterance]) -> dict[str, dict[str, str]]:
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    by_speaker = defaultdict(list)
    for u in sorted(utterances, key=lambda u: u.id):
        by_speaker[u.speaker].append(u)
        entry = u.source and u.source.entry
        if entry and tables["wav.scp"].setdefault(u.recording, entry) != entry:
            raise InputError(f"{u.id}: two different recordings have the id {u.recording}")
        values = {f"utt2{name}": value for name, value in u.slices.items()} | {
            "utt2spk": u.speaker,
            "segments": u.segment,
            "utt2age": f"{u.age.midpoint:g}" if u.age else None,
            "utt2age_range": u.age if u.age and u.age.low < u.age.high else None,
            "text": u.text,
            "utt2dur": u.seconds,
            "feats.scp": u.feats,
            "vad.scp": u.vad,
            "utt2error": u.error,
        }
        for name, value in values.items():
            if value is not None:
                tables[name][u.id] = str(value)
    for speaker, own in by_speaker.items():
        tables["spk2utt"][speaker] = " ".join(u.id for u in own)
        if (sexes := {u.slices.get("sex") for u in own}) in ({"m"}, {"f"}):
            tables["spk2gender"][speaker] = str(sexes.pop())
    # Kaldi rejects these unless they are complete.
    if "utt2lang" in tables:
        tables["utt2lang"] = {u.id: "unknown" for u in utterances} | tables["utt2lang"]
    wanted = {"spk2gender": len(by_speaker), "text": len(utterances), "utt2dur": len(utterances)}
    return {name: rows for name, rows in tables.items() if len(rows) >= wanted.get(name, 0)}

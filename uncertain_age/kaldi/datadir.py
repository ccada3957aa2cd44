"""Kaldi data directories, with ages."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from uncertain_age.errors import InputError
from uncertain_age.kaldi.archives import Location
from uncertain_age.kaldi.labels import Age, parse_sex
from uncertain_age.kaldi.sources import Segment, Source
from uncertain_age.kaldi.tables import one_word, read_table, write_table
from uncertain_age.storage.files import locked, read_text
from uncertain_age.storage.stamps import Stamp, digest

T = TypeVar("T")

# Any other `utt2<name>` is a slice: a label by which results are broken down.
_NOT_SLICES = frozenset({"spk", "age", "age_range", "dur", "num_frames", "uniq", "warp", "error"})
_TABLE_NAME = re.compile(r"(utt2|spk2|reco2)\w+|(wav|feats|vad|cmvn)\.scp|segments|text")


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


def slice_name(label: str) -> str:
    """A name whose `utt2<name>` is a plain file name that has no other meaning."""
    name = re.sub(r"\W+", "_", label) or "_"
    return f"{name}_label" if name in _NOT_SLICES else name


def read_data_dir(folder: Path) -> list[Utterance]:
    """The utterances of utt2spk, sorted. Surplus lines in other tables are ignored."""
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
    seconds, errors = optional("utt2dur", float), optional("utt2error", str)
    feats, vads = optional("feats.scp", Location.parse), optional("vad.scp", Location.parse)
    texts = _read_transcripts(folder / "text")

    utterances = []
    for key, speaker in sorted(speakers.items()):
        if segments and key not in segments:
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
    sources = read_table(folder / "wav.scp", Source)
    if not (folder / "segments").is_file():
        return [Utterance(key, key, source) for key, source in sources.items()]
    segments = read_table(folder / "segments", Segment.parse)
    return [Utterance(key, key, sources.get(s.recording), s) for key, s in segments.items()]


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
    """Unlike other tables, `text` may have empty values."""
    lines = read_text(path).split("\n") if path.is_file() else []
    return {words[0]: " ".join(words[1:]) for line in lines if (words := line.split())}


def write_data_dir(folder: Path, utterances: Sequence[Utterance], keep_old: bool = True) -> bool:
    """Replace the folder's tables, moving the old ones to `.backup`; False if already done."""
    tables = _as_tables(utterances)
    stamp = Stamp(folder, "tables", digest(tables))
    with locked(folder):
        if stamp.is_current():
            return False
        stamp.clear()
        old = [path for path in folder.iterdir() if _TABLE_NAME.fullmatch(path.name)]
        # utt2spk goes first and comes last, so a half-written folder is never readable.
        for path in sorted(old, key=lambda path: path.name != "utt2spk"):
            (back_up if keep_old else Path.unlink)(path)
        for name in sorted(tables, key=lambda name: name == "utt2spk"):
            write_table(folder / name, tables[name])
        stamp.write(folder / name for name in tables)
    return True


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
        if u.source:
            tables["wav.scp"][u.segment.recording if u.segment else u.id] = u.source.entry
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

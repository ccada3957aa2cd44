"""A data directory's features: written in shards, with a record of how they were made.

The record lies beside each archive, so it still applies after Kaldi's scripts have copied,
split or combined feats.scp, and no longer applies once Kaldi has made features of its own.
"""

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.features.options import FeatureOptions
from uncertain_age.kaldi.archives import Location, open_archive
from uncertain_age.kaldi.datadir import Utterance, back_up
from uncertain_age.kaldi.sources import AudioLoader
from uncertain_age.kaldi.tables import write_table
from uncertain_age.storage.files import read_json, write_json, write_text
from uncertain_age.storage.stamps import Stamp, are_intact, content_digest, digest, seal

_TABLES = ("feats.scp", "vad.scp", "utt2dur", "utt2num_frames", "utt2error")
_FOLDER, _ENDINGS = "features", ("ark", "vad.ark", "ark.json")
_SHARD = re.compile(r"\.?(\w+-shard-[0-9a-f]{16})")  # with the dot, a partial file
_DAMAGED = "not a record of feature options; run steps/make_features.sh again"


@dataclass(frozen=True)
class Features:
    matrix: np.ndarray  # (frames, dimension)
    vad: np.ndarray  # (frames,), 1 where voiced
    seconds: float


Extracted = Iterator[tuple[str, Features | InputError]]


class FrontEnd(Protocol):
    def each(self, utterances: Iterable[Utterance]) -> Extracted: ...


def extract_each(
    extract: Callable[[np.ndarray, int], Features],
    utterances: Iterable[Utterance],
    channel: int | None = None,
) -> Extracted:
    """Each utterance's id and features; a broken one gives its error and costs only itself."""
    loader = AudioLoader(channel)
    for utterance in utterances:
        result: Features | InputError
        try:
            result = extract(*utterance.load(loader))
        except InputError as error:
            result = error
        yield utterance.id, result


@dataclass(frozen=True)
class Shard:
    """One job's utterances. Its files are named after its inputs, so none is ever stale."""

    utterances: Sequence[Utterance]
    record: Mapping[str, Any]
    data_dir: Path

    @functools.cached_property
    def stem(self) -> str:
        inputs = _digest(self.data_dir, self.record, self.utterances)
        return f"{self.data_dir / _FOLDER / self.record.get('kind', 'paper')}-shard-{inputs}"

    @property
    def index(self) -> Path:
        """Its share of each table. It is written last, and so says that the rest is there."""
        return Path(f"{self.stem}.tables.json")

    def files(self, index: Mapping[str, Any]) -> list[Path]:
        stem = self.index.with_name(index["stem"]) if "stem" in index else self.stem
        return [Path(f"{stem}.{ending}") for ending in _ENDINGS]

    def is_done(self, skip_bad: bool) -> bool:
        try:
            index = read_json(self.index)
            return (
                (skip_bad or not index["utt2error"])
                and all(path.is_file() for path in self.files(index))
                and are_intact(self.index.parent, index.get("seals", {}))
            )
        except (FileNotFoundError, InputError, LookupError, TypeError):
            return False

    def compute(self, front_end: FrontEnd) -> dict[str, str]:
        """Write the archives, and return the error of each utterance that failed."""
        from tqdm import tqdm

        self.index.unlink(missing_ok=True)
        tables: dict[str, dict[str, str]] = {name: {} for name in _TABLES}
        results = front_end.each(self.utterances)
        with (
            open_archive(f"{self.stem}.ark") as add_matrix,
            open_archive(f"{self.stem}.vad.ark") as add_vad,
        ):
            for key, result in tqdm(results, total=len(self.utterances), disable=None):
                if isinstance(result, InputError):
                    tables["utt2error"][key] = " ".join(str(result).split())
                    continue
                tables["feats.scp"][key] = add_matrix(key, result.matrix)
                tables["vad.scp"][key] = add_vad(key, result.vad)
                tables["utt2dur"][key] = f"{result.seconds:.6f}".rstrip("0").rstrip(".")
                tables["utt2num_frames"][key] = str(len(result.vad))
        stem = self.stem
        if tables["utt2error"]:
            # A retry may hold more. Under one name, copies of feats.scp would then point to
            # other utterances.
            stem += f"-{digest(sorted(tables['utt2error']))}"
            for name, ending in (("feats.scp", "ark"), ("vad.scp", "vad.ark")):
                os.replace(f"{self.stem}.{ending}", f"{stem}.{ending}")
                tables[name] = {k: stem + v[len(self.stem) :] for k, v in tables[name].items()}
        write_json(Path(f"{stem}.ark.json"), self.record)
        index = {"stem": Path(stem).name}
        seals = {path.name: seal(path) for path in self.files(index)}
        write_json(self.index, {**tables, **index, "seals": seals})
        return tables["utt2error"]


def _digest(folder: Path, record: Mapping[str, Any], utterances: Sequence[Utterance]) -> str:
    states = {source: source.state() for source in {u.source for u in utterances} if source}
    inputs = [(u.id, (u.source, u.segment, u.source and states[u.source])) for u in utterances]
    return digest(str(folder), record, inputs)


class FeatureStore:
    def __init__(
        self, data_dir: Path, utterances: Sequence[Utterance], record: Mapping[str, Any]
    ) -> None:
        if not any(u.source for u in utterances):
            raise InputError(f"{data_dir}: has no wav.scp to make features from")
        self._dir, self._record, self._utterances = data_dir.resolve(), record, utterances

    @functools.cached_property
    def _inputs(self) -> str:
        return _digest(self._dir, self._record, _by_recording(self._utterances))

    def _stamp(self) -> Stamp:
        written = [content_digest(self._dir / name) for name in ("feats.scp", "vad.scp")]
        return Stamp(self._dir, "features", digest(self._inputs, written))

    def is_current(self, skip_bad: bool) -> bool:
        return self._stamp().is_current() and (skip_bad or not (self._dir / "utt2error").exists())

    def shards(self, count: int) -> list[Shard]:
        return [Shard(own, self._record, self._dir) for own in split(self._utterances, count)]

    def finished_shards(self, skip_bad: bool) -> list[Shard]:
        """Those of an earlier run with any number of jobs, if they hold all that is wanted."""
        shards = self.shards(sum(map(self._is_own_record, self._dir.glob(f"{_FOLDER}/*.ark.json"))))
        return shards if all(shard.is_done(skip_bad) for shard in shards) else []

    def withdraw(self) -> None:
        """Keep outdated features of ours from passing for those that are about to be made."""
        self._stamp().clear()
        if self._is_ours(u.feats for u in self._utterances):
            (self._dir / "feats.scp").unlink(missing_ok=True)

    def collect(self, shards: Sequence[Shard]) -> int:
        """Write the directory's tables from finished shards; return how many utterances failed."""
        parts = [read_json(shard.index) for shard in shards]
        tables = {name: {k: v for part in parts for k, v in part[name].items()} for name in _TABLES}
        back_up(self._dir / "feats.scp")  # another program's, if it is still there
        if not self._is_ours(u.vad for u in self._utterances):
            back_up(self._dir / "vad.scp")
        back_up(self._dir / "cmvn.scp")  # statistics of the former features
        shift = self._record["mfcc"]["frame_shift"] if "mfcc" in self._record else 10
        write_text(self._dir / "frame_shift", f"{shift / 1000:g}\n")
        for name in reversed(_TABLES):  # feats.scp comes last
            if tables[name]:
                write_table(self._dir / name, tables[name])
            else:
                (self._dir / name).unlink(missing_ok=True)
        kept = [p for s, part in zip(shards, parts, strict=True) for p in (s.index, *s.files(part))]
        self._remove_all_but(kept)
        self._stamp().write(kept, sealed=True)
        return len(tables["utt2error"])

    def _is_ours(self, locations: Iterable[Location | None]) -> bool:
        files = {location.file for location in locations if location}
        return {Path(file).parent for file in files} == {self._dir / _FOLDER}

    def _remove_all_but(self, kept: Iterable[Path]) -> None:
        """Archives of other options stay too, since other experiments' folds point into them."""
        shards = defaultdict(set)
        for path in set((self._dir / _FOLDER).iterdir()).difference(kept):
            if named := _SHARD.match(path.name):
                shards[named[1]].add(path)
        for files in shards.values():
            if all(self._is_own_record(path) for path in files if path.name.endswith(".ark.json")):
                for path in files:
                    path.unlink(missing_ok=True)

    def _is_own_record(self, path: Path) -> bool:
        try:
            return digest(read_json(path)) == digest(self._record)
        except InputError:  # a damaged one serves nobody else
            return True


def _by_recording(utterances: Sequence[Utterance]) -> list[Utterance]:
    return sorted(utterances, key=lambda u: u.segment.recording if u.segment else "")


def split(utterances: Sequence[Utterance], count: int) -> list[list[Utterance]]:
    """For at most `count` jobs. A recording's segments stay together, to be decoded once."""
    ordered = _by_recording(utterances)
    bounds = np.linspace(0, len(ordered), min(count, len(ordered)) + 1).astype(int)
    return [ordered[a:b] for a, b in itertools.pairwise(bounds)]


def feature_records(utterances: Sequence[Utterance]) -> dict[str, dict[str, Any] | None]:
    """Each archive's record of how it was made; None where another program made it."""
    names = sorted({f"{u.feats.file}.json" for u in utterances if u.feats})
    records = {name: read_json(Path(name)) if _exists(name) else None for name in names}
    for name, record in records.items():
        if not isinstance(record, dict | None):
            raise InputError(f"{name}: {_DAMAGED}")
    return records


def recorded_options(utterances: Sequence[Utterance]) -> FeatureOptions | None:
    """The options behind the paper's features; None if another program made any of them."""
    records, known = feature_records(utterances), {}
    for name, record in records.items():
        if record and "kind" in record:
            raise InputError(
                f"{name}: these are features of the {record['kind']} system; run "
                "steps/make_features.sh with the model's --system"
            )
        if record:
            try:
                known[FeatureOptions.from_dict(record)] = name
            except (LookupError, TypeError, ValueError):
                raise InputError(f"{name}: {_DAMAGED}") from None
    if len(known) > 1:
        (first, a), (second, b) = list(known.items())[:2]
        if differences := first.differences(second):
            raise InputError(f"feats.scp mixes the features of {a} and {b}: {differences[0]}")
    if None in records.values() or any(u.feats.columns for u in utterances if u.feats):
        return None
    return next(iter(known), None)


def _exists(record: str) -> bool:
    return not record.endswith("|.json") and Path(record).is_file()

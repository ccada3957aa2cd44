"""A data directory's features: written in shards, with a record of how they were made.

The record lies beside each archive, so it still applies after Kaldi's scripts have copied,
split or combined feats.scp, and no longer applies once Kaldi has made features of its own.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.features.options import FeatureOptions
from uncertain_age.kaldi.archives import open_archive
from uncertain_age.kaldi.datadir import Utterance, back_up
from uncertain_age.kaldi.sources import AudioLoader
from uncertain_age.kaldi.tables import write_table
from uncertain_age.storage.files import read_json, write_json, write_text
from uncertain_age.storage.stamps import Stamp, content_digest, digest

_TABLES = ("feats.scp", "vad.scp", "utt2dur", "utt2num_frames", "utt2error")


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
            if utterance.source is None:
                raise InputError("has no audio in wav.scp")
            result = extract(*loader.load(utterance.source, utterance.segment))
        except InputError as error:
            result = error
        yield utterance.id, result


@dataclass(frozen=True)
class Shard:
    """One job's utterances. Its files are named after its inputs, so none is ever stale."""

    utterances: Sequence[Utterance]
    record: Mapping[str, Any]
    stem: Path

    def file(self, ending: str) -> Path:
        return self.stem.with_name(f"{self.stem.name}.{ending}")

    def is_done(self, skip_bad: bool) -> bool:
        if not all(self.file(ending).is_file() for ending in ("ark", "vad.ark", "tables.json")):
            return False
        return skip_bad or not read_json(self.file("tables.json"))["utt2error"]

    def compute(self, front_end: FrontEnd) -> dict[str, str]:
        """Write the archives, and return the error of each utterance that failed."""
        from tqdm import tqdm

        tables: dict[str, dict[str, str]] = {name: {} for name in _TABLES}
        results = front_end.each(self.utterances)
        with (
            open_archive(str(self.file("ark"))) as add_matrix,
            open_archive(str(self.file("vad.ark"))) as add_vad,
        ):
            for key, result in tqdm(results, total=len(self.utterances), disable=None):
                if isinstance(result, InputError):
                    tables["utt2error"][key] = " ".join(str(result).split())
                    continue
                tables["feats.scp"][key] = add_matrix(key, result.matrix)
                tables["vad.scp"][key] = add_vad(key, result.vad)
                tables["utt2dur"][key] = f"{result.seconds:.6f}".rstrip("0").rstrip(".")
                tables["utt2num_frames"][key] = str(len(result.vad))
        write_json(self.file("ark.json"), self.record)
        write_json(self.file("tables.json"), tables)
        return tables["utt2error"]


class FeatureStore:
    def __init__(
        self, data_dir: Path, utterances: Sequence[Utterance], record: Mapping[str, Any]
    ) -> None:
        if not any(u.source for u in utterances):
            raise InputError(f"{data_dir}: has no wav.scp to make features from")
        self._dir, self._record = data_dir.resolve(), record
        # Each kind of system keeps its archives, so that going back to one costs nothing.
        self._prefix = f"{record.get('kind', 'paper')}-shard-"
        # Segments of one recording stay together, so that it is decoded once.
        self._utterances = sorted(
            utterances, key=lambda u: u.segment.recording if u.segment else ""
        )
        states = {source: source.state() for source in {u.source for u in utterances} if source}
        self._inputs = {
            u.id: (u.source, u.segment, u.source and states[u.source]) for u in utterances
        }

    def _digest(self, utterances: Sequence[Utterance]) -> str:
        inputs = [(u.id, self._inputs[u.id]) for u in utterances]
        return digest(str(self._dir), self._record, inputs)

    def _stamp(self) -> Stamp:
        written = [content_digest(self._dir / name) for name in ("feats.scp", "vad.scp")]
        return Stamp(self._dir, "features", digest(self._digest(self._utterances), written))

    def is_current(self, skip_bad: bool) -> bool:
        return self._stamp().is_current() and (skip_bad or not (self._dir / "utt2error").exists())

    def shards(self, count: int) -> list[Shard]:
        total = len(self._utterances)
        bounds = np.linspace(0, total, min(count, total) + 1).astype(int)
        parts = [self._utterances[a:b] for a, b in itertools.pairwise(bounds)]
        folder = self._dir / "features"
        return [Shard(p, self._record, folder / f"{self._prefix}{self._digest(p)}") for p in parts]

    def collect(self, shards: Sequence[Shard]) -> int:
        """Write the directory's tables from finished shards; return how many utterances failed."""
        parts = [read_json(shard.file("tables.json")) for shard in shards]
        tables = {name: {k: v for part in parts for k, v in part[name].items()} for name in _TABLES}
        self._stamp().clear()
        if not self._points_at_own_shards():
            for name in ("feats.scp", "vad.scp"):
                back_up(self._dir / name)
        back_up(self._dir / "cmvn.scp")  # statistics of the former features
        (self._dir / "feats.scp").unlink(missing_ok=True)
        for name in reversed(_TABLES):
            if tables[name]:
                write_table(self._dir / name, tables[name])
            else:
                (self._dir / name).unlink(missing_ok=True)
        shift = self._record["mfcc"]["frame_shift"] if "mfcc" in self._record else 10
        write_text(self._dir / "frame_shift", f"{shift / 1000:g}\n")
        endings = ("ark", "vad.ark", "ark.json", "tables.json")
        kept = {shard.file(ending) for shard in shards for ending in endings}
        for path in set((self._dir / "features").glob(f"*{self._prefix}*")) - kept:
            path.unlink()
        self._stamp().write(sorted(kept))
        return len(tables["utt2error"])

    def _points_at_own_shards(self) -> bool:
        folder = self._dir / "features"
        return all(Path(u.feats.file).parent == folder for u in self._utterances if u.feats)


def feature_records(utterances: Sequence[Utterance]) -> dict[str, dict[str, Any] | None]:
    """Each archive's record of how it was made; None where another program made it."""
    names = sorted({f"{u.feats.file}.json" for u in utterances if u.feats})
    return {name: read_json(Path(name)) if _exists(name) else None for name in names}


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
            known[FeatureOptions.from_dict(record)] = name
    if len(known) > 1:
        (first, a), (second, b) = list(known.items())[:2]
        if differences := first.differences(second):
            raise InputError(f"feats.scp mixes the features of {a} and {b}: {differences[0]}")
    if None in records.values() or any(u.feats.columns for u in utterances if u.feats):
        return None
    return next(iter(known), None)


def _exists(record: str) -> bool:
    return not record.endswith("|.json") and Path(record).is_file()

"""A data directory's features: written in shards, with a record of how they were made.

The record lies beside each archive, so it still applies after Kaldi's scripts have copied,
split or combined feats.scp, and no longer applies once Kaldi has made features of its own.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncertain_age.errors import InputError
from uncertain_age.features.options import FeatureOptions
from uncertain_age.kaldi.archives import open_archive
from uncertain_age.kaldi.datadir import Utterance, back_up
from uncertain_age.kaldi.tables import write_table
from uncertain_age.storage.files import read_json, write_json, write_text
from uncertain_age.storage.stamps import Stamp, content_digest, digest

_TABLES = ("feats.scp", "vad.scp", "utt2dur", "utt2num_frames", "utt2error")


@dataclass(frozen=True)
class Shard:
    """One job's utterances. Its files are named after its inputs, so none is ever stale."""

    utterances: Sequence[Utterance]
    options: FeatureOptions
    stem: Path

    def file(self, ending: str) -> Path:
        return self.stem.with_name(f"{self.stem.name}.{ending}")

    def is_done(self, skip_bad: bool) -> bool:
        if not all(self.file(ending).is_file() for ending in ("ark", "vad.ark", "tables.json")):
            return False
        return skip_bad or not read_json(self.file("tables.json"))["utt2error"]

    def compute(self) -> dict[str, str]:
        """Write the archives, and return the error of each utterance that failed."""
        from tqdm import tqdm

        from uncertain_age.features.extractor import Extractor

        tables: dict[str, dict[str, str]] = {name: {} for name in _TABLES}
        extractor = Extractor(self.options)
        extractor.compile()
        results = extractor.each(self.utterances)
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
        write_json(self.file("ark.json"), self.options.to_dict())
        write_json(self.file("tables.json"), tables)
        return tables["utt2error"]


class FeatureStore:
    def __init__(
        self, data_dir: Path, utterances: Sequence[Utterance], options: FeatureOptions
    ) -> None:
        if not any(u.source for u in utterances):
            raise InputError(f"{data_dir}: has no wav.scp to make features from")
        self._dir, self._options = data_dir.resolve(), options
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
        return digest(str(self._dir), self._options.to_dict(), inputs)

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
        return [Shard(p, self._options, folder / f"shard-{self._digest(p)}") for p in parts]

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
        write_text(self._dir / "frame_shift", f"{self._options.mfcc.frame_shift / 1000:g}\n")
        endings = ("ark", "vad.ark", "ark.json", "tables.json")
        kept = {shard.file(ending) for shard in shards for ending in endings}
        for path in set((self._dir / "features").glob("*shard-*")) - kept:  # and what kills left
            path.unlink()
        self._stamp().write(sorted(kept))
        return len(tables["utt2error"])

    def _points_at_own_shards(self) -> bool:
        folder = self._dir / "features"
        return all(Path(u.feats.file).parent == folder for u in self._utterances if u.feats)


def recorded_options(utterances: Sequence[Utterance]) -> FeatureOptions | None:
    """The options behind these features; None if another program made any of them."""
    located = [u.feats for u in utterances if u.feats]
    records = sorted({f"{location.file}.json" for location in located})
    known = {FeatureOptions.from_dict(read_json(Path(r))): r for r in records if _exists(r)}
    if len(known) > 1:
        (first, a), (second, b) = list(known.items())[:2]
        if differences := first.differences(second):
            raise InputError(f"feats.scp mixes the features of {a} and {b}: {differences[0]}")
    if not all(map(_exists, records)) or any(location.columns for location in located):
        return None
    return next(iter(known), None)


def _exists(record: str) -> bool:
    return not record.endswith("|.json") and Path(record).is_file()

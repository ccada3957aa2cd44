"""Scoring an archive as a stream of rows, in memory that does not grow with it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from uncertain_age.errors import InputError
from uncertain_age.kaldi.readers import Lookup, parse_matrix, read_entries
from uncertain_age.monitor.inputs import hidden_of
from uncertain_age.monitor.model import Monitor, Score
from uncertain_age.monitor.pooled import COUNTS, Pooled
from uncertain_age.monitor.posteriors import Format, plain_measures
from uncertain_age.monitor.reference import MEASURES

Row = dict[str, Any]
_PLAIN = ("entropy", "confidence", "m_measure", "m_curve")
_VERDICT = [field.name for field in dataclasses.fields(Score) if field.name != "measures"]


def measure_archive(rspecifier: str, form: Format) -> Iterator[Row]:
    for key, raw in read_entries(rspecifier, parse_matrix):
        try:
            posteriors = form.probabilities(raw)
            if form.softmax and not form.width:  # only their sizes give transposed logits away
                form = dataclasses.replace(form, columns=posteriors.shape[1])
            found = plain_measures(posteriors, form.frame_shift)
            yield {"id": key, "status": "ok", **found, "message": None}
        except InputError as error:
            yield _failure(key, _PLAIN, error)


@dataclass(frozen=True)
class Scorer:
    monitor: Monitor
    level: float
    window: float | None = None  # seconds
    hop: float | None = None

    def utterances(
        self,
        rspecifier: str,
        hidden: str | None = None,
        wanted: Callable[[int, str], bool] = lambda n, key: True,
    ) -> Iterator[list[Row]]:
        """Each utterance's rows. One that holds no posteriors costs only itself."""
        layers = Lookup(hidden, parse_matrix) if hidden else None
        for key, raw in read_entries(rspecifier, parse_matrix, wanted):
            activations, times = hidden_of(key, layers), ("start", "end") if self.window else ()
            try:
                if self.window:
                    found = self.monitor.windows(
                        raw, self.window, self.hop, activations, self.level
                    )
                    rows = [{"start": a, "end": b} | score.as_row() for a, b, score in found]
                else:
                    rows = [self.monitor.score(raw, activations, self.level).as_row()]
                yield [{"id": key, **row, "message": None} for row in rows]
            except InputError as error:
                yield [_failure(key, (*times, *_VERDICT, *_PLAIN, *MEASURES), error)]

    def speakers(self, rows: Iterable[Row], utt2spk: Mapping[str, str]) -> Iterator[Row]:
        """From the rows of whole utterances. Those that failed are left out."""
        pools: dict[str, Pooled] = {}
        speakers = set()
        for row in rows:
            if (speaker := utt2spk.get(row["id"])) is None:
                raise InputError(f"--utt2spk lacks {row['id']}")
            speakers.add(speaker)
            if row["status"] != "error":
                pool = pools.setdefault(speaker, Pooled(self.monitor, self.level))
                pool.add(Score(**{name: row[name] for name in _VERDICT}, measures=row))
        for speaker in sorted(speakers):
            if speaker in pools:
                yield {"id": speaker, **pools[speaker].score().as_row(), "message": None}
            else:
                yield _failure(speaker, (*_VERDICT, *COUNTS), "all its utterances failed")


def _failure(key: str, fields: Iterable[str], error: InputError | str) -> Row:
    return {"id": key} | dict.fromkeys(fields) | {"status": "error", "message": str(error)}

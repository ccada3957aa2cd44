"""The monitor of streams: the usual measures, and what only several streams can tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from uncertain_age.monitor.predictor import Predictor, as_table
from uncertain_age.monitor.reference import MEASURES, Output, Reference
from uncertain_age.monitor.stored import from_arrays, to_arrays
from uncertain_age.storage import bundle

COLUMNS = (*MEASURES, "agreement", "smoothed_agreement", "silence_share", "bands")
_SMOOTHING = 5  # frames


def measure_streams(
    posteriors: np.ndarray,
    logs: np.ndarray,
    hidden: np.ndarray,
    bands: np.ndarray,
    usual: Reference,
) -> np.ndarray:
    """(streams, COLUMNS), from arrays of (streams, frames, ...) and each stream's band count."""
    tops = posteriors.argmax(axis=2)
    consensus = uniform_filter1d(logs.mean(axis=0), _SMOOTHING, axis=0).argmax(axis=1)
    return np.column_stack(
        [
            as_table([usual.compare(output) for output in map(Output, posteriors, hidden)]),
            posteriors.mean(axis=0)[np.arange(tops.shape[1]), tops].mean(axis=1),
            (tops == consensus).mean(axis=1),
            usual.silent[tops].mean(axis=1),
            bands,
        ]
    )


def best_first(ranks: np.ndarray) -> np.ndarray:
    """Ties go to the later streams, of which the last has all bands."""
    return np.argsort(ranks, kind="stable")[..., ::-1]


@dataclass(frozen=True)
class Scales:
    mean: np.ndarray  # (2 × columns,)
    spread: np.ndarray

    @classmethod
    def fit(cls, tables: np.ndarray) -> "Scales":
        known = np.ma.masked_invalid(_with_relative(tables))
        return cls(known.mean(axis=0).filled(0), known.std(axis=0).filled(0) + 1e-3)

    def __call__(self, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A predictor's inputs: a row of scores for each stream, and its brevity."""
        rows = _with_relative(tables)
        return np.nan_to_num((rows - self.mean) / self.spread), rows[:, 0]


def _with_relative(tables: np.ndarray) -> np.ndarray:
    """Each measure, and its difference from the mean of the utterance's streams."""
    known = np.maximum(np.isfinite(tables).sum(axis=-2, keepdims=True), 1)
    relative = tables - np.nansum(tables, axis=-2, keepdims=True) / known
    return np.concatenate([tables, relative], axis=-1).reshape(-1, 2 * tables.shape[-1])


@dataclass(frozen=True)
class Selector:
    reference: Reference
    scales: Scales
    predictor: Predictor

    @classmethod
    def fit(
        cls, reference: Reference, tables: np.ndarray, truth: np.ndarray, speakers: Sequence[str]
    ) -> "Selector":
        """From tables (utterances, streams, columns) and each stream's frame accuracy."""
        scales, owners = Scales.fit(tables), np.repeat(speakers, truth.shape[1]).tolist()
        return cls(reference, scales, Predictor.fit(*scales(tables), truth.ravel(), owners)[0])

    def predict(self, tables: np.ndarray) -> np.ndarray:
        """Each stream's frame accuracy, for tables of (..., streams, columns)."""
        return self.predictor.predict(*self.scales(tables))[0].reshape(tables.shape[:-1])

    def save(self, folder: Path, fitted_in: Sequence[str]) -> None:
        description = {"kind": "selector", "measures": COLUMNS, "fitted_in": fitted_in}
        bundle.save_bundle(folder, description, to_arrays(vars(self)))

    @classmethod
    def load(cls, folder: Path) -> "Selector":
        kinds = {"reference": Reference, "scales": Scales, "predictor": Predictor}
        with bundle.opening(folder):
            return cls(**from_arrays(bundle.read_weights(folder), kinds))

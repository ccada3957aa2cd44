"""The experiment's options, which a Kaldi-style option file may change."""

import re
from dataclasses import dataclass

from uncertain_age.kaldi.options import KaldiOptions

FEWEST = 9  # utterances in each set, which an interval of 90% needs
_MOST_BANDS, _MOST_BINS, _MOST_UNITS = 8, 64, 4096


@dataclass(frozen=True)
class Options(KaldiOptions):
    sample_frequency: int = 16000  # Hz
    bands: int = 5
    bins_per_band: int = 12
    normalise_utterances: bool = True  # else by the training set's means and variances alone
    band_units: int = 80  # in each layer of each band
    fusion_units: int = 256  # then half as many
    dropout: float = 0.05  # of units; dropping bands does the rest
    conventional_dropout: float = 0.15
    epochs: int = 30
    learning_rate: float = 0.003
    seed: int = 0
    snrs: str = "0,10,20"  # dB
    training_noise: str = "train"  # of the second training condition, if there is such a noise
    most_train: int = 100_000  # utterances
    most_dev: int = 400
    most_test: int = 400
    adapt_steps: int = 20  # 0 for no adaptation
    write_streams: bool = False  # the posteriors of every stream, besides the selected ones

    def __post_init__(self) -> None:
        if not 2 <= self.bands <= _MOST_BANDS:
            raise ValueError(f"--bands must be 2 to {_MOST_BANDS}")
        if not 8000 <= self.sample_frequency <= 48000:
            raise ValueError("--sample-frequency must be 8000 to 48000")
        if not 1 <= self.bins_per_band <= _MOST_BINS:
            raise ValueError(f"--bins-per-band must be 1 to {_MOST_BINS}")
        if not all(2 <= units <= _MOST_UNITS for units in (self.band_units, self.fusion_units)):
            raise ValueError(f"--band-units and --fusion-units must be 2 to {_MOST_UNITS}")
        if not (self.epochs > 0 and 0 < self.learning_rate <= 1):
            raise ValueError("--epochs must be above 0, and --learning-rate above 0 and up to 1")
        if min(self.most_train, self.most_dev, self.most_test) < FEWEST:
            raise ValueError(f"--most-train, --most-dev and --most-test must be {FEWEST} or more")
        if not (0 <= self.dropout < 1 and 0 <= self.conventional_dropout < 1):
            raise ValueError("a dropout must be at least 0 and below 1")
        if not (0 <= self.seed < 2**32 and 0 <= self.adapt_steps <= 100_000):
            raise ValueError("--seed must be 0 to 2³² − 1, and --adapt-steps 0 to 100000")
        if not re.fullmatch(r"(-?\d\d?(\.\d+)?,)+", f"{self.snrs},"):
            raise ValueError("--snrs takes decibels with commas between them, such as -5,0,10")

    @property
    def snrs_db(self) -> list[float]:
        return sorted(set(map(float, self.snrs.split(","))))

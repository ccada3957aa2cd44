"""Feature options, under Kaldi's names and with its defaults, except that nothing is random."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

from uncertain_age.errors import InputError
from uncertain_age.kaldi.options import KaldiOptions

WINDOWS = ("povey", "hamming", "hanning", "rectangular", "sine", "blackman")
_KINDS: dict[type, Any] = {bool: Integral, int: Integral, float: Real, str: str}
_LARGEST = 1e6
_RANGES: dict[str, tuple[float, float]] = {
    "sample_frequency": (1000, 192000),
    "frame_length": (1, 1000),
    "frame_shift": (1, 1000),
    "delta_window": (1, 100),
}


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _require_ranges(options: Any, **ranges: tuple[float, float]) -> None:
    """Limits far beyond real use, so that a slip costs neither all memory nor finite results."""
    for option in fields(options):
        value, flag = getattr(options, option.name), f"--{option.name.replace('_', '-')}"
        kind = type(option.default)
        # A stored model's values come here unparsed, and compiled loops would crash on them.
        _require(isinstance(value, _KINDS[kind]), f"{flag} must be {kind.__name__}, not {value!r}")
        low, high = (_RANGES | ranges).get(option.name, (-_LARGEST, _LARGEST))
        _require(kind is str or low <= value <= high, f"{flag} must be from {low:g} to {high:g}")


def to_samples(milliseconds: float, rate: float) -> int:
    return int(rate * milliseconds / 1000 + 1e-6)


@dataclass(frozen=True)
class MfccOptions(KaldiOptions):
    """Of compute-mfcc-feats."""

    FIXED: ClassVar[Mapping[str, Any]] = {
        "allow_downsample": True,
        "allow_upsample": True,
        "htk_compat": False,
        "subtract_mean": False,
        "vtln_warp": 1.0,
    }
    sample_frequency: float = 16000.0
    frame_length: float = 25.0  # ms
    frame_shift: float = 10.0  # ms
    snip_edges: bool = True
    channel: int = -1
    dither: float = 0.0  # Kaldi's default is 1
    remove_dc_offset: bool = True
    preemphasis_coefficient: float = 0.97
    window_type: str = "povey"
    blackman_coeff: float = 0.42
    round_to_power_of_two: bool = True
    num_mel_bins: int = 23
    low_freq: float = 20.0
    high_freq: float = 0.0  # if not positive, an offset from the Nyquist frequency
    num_ceps: int = 13
    cepstral_lifter: float = 22.0
    use_energy: bool = True
    raw_energy: bool = True
    energy_floor: float = 0.0

    def __post_init__(self) -> None:
        _require_ranges(
            self,
            channel=(-1, _LARGEST),
            dither=(0, 32768),
            preemphasis_coefficient=(0, 1),
            blackman_coeff=(0, 1),
            num_mel_bins=(3, 1024),
            energy_floor=(0, 1e30),
        )
        _require(self.window_type in WINDOWS, f"--window-type must be one of {', '.join(WINDOWS)}")
        _require(self.window >= 2 and self.shift >= 1, "the frame length or shift is too short")
        _require(1 <= self.num_ceps <= self.num_mel_bins, "--num-ceps must be 1 to --num-mel-bins")
        _require(
            0 <= self.low_freq < self.top_freq <= self.sample_frequency / 2,
            "--low-freq must lie below --high-freq, and both within half of --sample-frequency",
        )

    @property
    def window(self) -> int:
        return to_samples(self.frame_length, self.sample_frequency)

    @property
    def shift(self) -> int:
        return to_samples(self.frame_shift, self.sample_frequency)

    @property
    def top_freq(self) -> float:
        return self.high_freq + (0 if self.high_freq > 0 else self.sample_frequency / 2)


@dataclass(frozen=True)
class PitchOptions(KaldiOptions):
    """Of compute-kaldi-pitch-feats and, from `pov_scale` on, of process-kaldi-pitch-feats."""

    FIXED: ClassVar[Mapping[str, Any]] = {
        "preemphasis_coefficient": 0.0,
        "frames_per_chunk": 0,
        "max_frames_latency": 0,
        "nccf_ballast_online": False,
        "simulate_first_pass_online": False,
        "recompute_frame": 500,
        "delay": 0,
        "delta_pitch_noise_stddev": 0.0,
    }
    sample_frequency: float = 16000.0
    frame_length: float = 25.0
    frame_shift: float = 10.0
    snip_edges: bool = True
    min_f0: float = 50.0
    max_f0: float = 400.0
    soft_min_f0: float = 10.0
    penalty_factor: float = 0.1
    lowpass_cutoff: float = 1000.0
    lowpass_filter_width: int = 1
    resample_frequency: float = 4000.0
    upsample_filter_width: int = 5
    delta_pitch: float = 0.005
    nccf_ballast: float = 7000.0
    pov_scale: float = 2.0
    pov_offset: float = 0.0
    pitch_scale: float = 2.0
    delta_pitch_scale: float = 10.0
    delta_window: int = 2
    normalization_left_context: int = 75
    normalization_right_context: int = 75
    add_pov_feature: bool = True
    add_normalized_log_pitch: bool = True
    add_delta_pitch: bool = True
    add_raw_log_pitch: bool = False

    def __post_init__(self) -> None:
        _require_ranges(
            self,
            min_f0=(10, 4000),
            max_f0=(10, 4000),
            soft_min_f0=(0, 4000),
            penalty_factor=(1e-6, _LARGEST),
            lowpass_cutoff=(100, 24000),
            lowpass_filter_width=(1, 100),
            resample_frequency=(1000, 48000),
            upsample_filter_width=(1, 100),
            delta_pitch=(5e-4, 1),
            nccf_ballast=(0, _LARGEST),
            normalization_left_context=(0, _LARGEST),
            normalization_right_context=(0, _LARGEST),
        )
        _require(self.window >= 2 and self.shift >= 1, "the frame length or shift is too short")
        _require(self.min_f0 < self.max_f0, "--min-f0 must lie below --max-f0")
        rates = int(self.sample_frequency), int(self.resample_frequency)
        _require(
            2 * self.lowpass_cutoff <= min(rates),
            "--lowpass-cutoff must lie within half of both sample frequencies",
        )
        _require(  # the resampler's table of filters is about this large
            math.lcm(*rates) // math.gcd(*rates) <= 2**22,
            "--sample-frequency and --resample-frequency need a larger common divisor",
        )
        _require(
            2 * self.resample_frequency > self.upsample_filter_width * self.max_f0,
            "--max-f0 is too high for --resample-frequency",
        )
        _require(any(self.columns), "at least one pitch feature must be added")

    @property
    def window(self) -> int:
        return to_samples(self.frame_length, self.resample_frequency)

    @property
    def shift(self) -> int:
        return to_samples(self.frame_shift, self.resample_frequency)

    @property
    def columns(self) -> tuple[bool, ...]:
        return (
            self.add_pov_feature,
            self.add_normalized_log_pitch,
            self.add_delta_pitch,
            self.add_raw_log_pitch,
        )


@dataclass(frozen=True)
class DeltaOptions(KaldiOptions):
    """Of add-deltas."""

    FIXED: ClassVar[Mapping[str, Any]] = {"truncate": 0}
    delta_order: int = 2
    delta_window: int = 2

    def __post_init__(self) -> None:
        _require_ranges(self, delta_order=(0, 10))


@dataclass(frozen=True)
class CmvnOptions(KaldiOptions):
    """Of apply-cmvn-sliding."""

    center: bool = False
    cmn_window: int = 600  # frames
    min_cmn_window: int = 100
    norm_vars: bool = False

    def __post_init__(self) -> None:
        _require_ranges(self, cmn_window=(1, 2**31), min_cmn_window=(1, 2**31))


@dataclass(frozen=True)
class VadOptions(KaldiOptions):
    """Of compute-vad."""

    FIXED: ClassVar[Mapping[str, Any]] = {"omit_unvoiced_utts": False}
    vad_energy_threshold: float = 5.0
    vad_energy_mean_scale: float = 0.5
    vad_frames_context: int = 0
    vad_proportion_threshold: float = 0.6

    def __post_init__(self) -> None:
        _require_ranges(self, vad_frames_context=(0, _LARGEST))
        _require(0 < self.vad_proportion_threshold < 1, "--vad-proportion-threshold must be 0 to 1")


@dataclass(frozen=True)
class FeatureOptions:
    """Everything that decides the features. The defaults are the paper's."""

    mfcc: MfccOptions = field(
        default=MfccOptions(sample_frequency=8000.0, high_freq=3700.0, num_ceps=20)
    )
    pitch: PitchOptions = field(default=PitchOptions(sample_frequency=8000.0))
    delta: DeltaOptions = field(default=DeltaOptions())
    cmvn: CmvnOptions = field(default=CmvnOptions(center=True, cmn_window=300, norm_vars=True))
    vad: VadOptions = field(default=VadOptions(vad_energy_threshold=5.5))

    def __post_init__(self) -> None:
        for name in ("sample_frequency", "frame_shift"):
            if (ours := getattr(self.mfcc, name)) != (theirs := getattr(self.pitch, name)):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} is {ours:g} for the MFCC, but {theirs:g} for pitch")

    @classmethod
    def read(cls, files: Mapping[str, Path]) -> "FeatureOptions":
        """`files` maps parts (mfcc, pitch, delta, cmvn, vad) to Kaldi option files."""
        return cls(**{part: _PARTS[part].read(path) for part, path in files.items()})

    @classmethod
    def from_dict(cls, values: Mapping[str, Mapping[str, Any]]) -> "FeatureOptions":
        return cls(**{part: _PARTS[part](**options) for part, options in values.items()})

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return asdict(self)

    def differences(self, other: "FeatureOptions") -> list[str]:
        theirs = other.to_dict()
        return [
            f"{part} --{name.replace('_', '-')} is {value}, not {theirs[part][name]}"
            for part, options in self.to_dict().items()
            for name, value in options.items()
            if value != theirs[part][name] and name != "channel"
        ]

    @property
    def dimension(self) -> int:
        return self.mfcc.num_ceps * (self.delta.delta_order + 1) + sum(self.pitch.columns)


_PARTS: dict[str, Any] = {part.name: type(part.default) for part in fields(FeatureOptions)}
PART_NAMES = tuple(_PARTS)

"""What is said about one speaker's speech: an age with its interval, or why there is none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from uncertain_age.age.forecast import Forecast
from uncertain_age.uncertainty.conformal import Scores

# Seconds from and to, then the age, and its lower and upper bound.
Moment = tuple[float, float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class Result:
    """Ages are in years, and None unless `status` is `ok`."""

    id: str
    path: str | None
    channel: int | None = None  # from 1
    status: str = "ok"  # or no_speech, multiple_speakers, too_uncertain, error
    age: float | None = None
    sigma: float | None = None
    lower: float | None = None
    upper: float | None = None
    level: float
    speech_seconds: float | None = None
    unfamiliar: bool | None = None
    model: str
    message: str | None = None
    speaker: str | None = None
    forecast: Forecast | None = field(default=None, repr=False, compare=False)
    timeline: Sequence[Moment] = field(default=(), repr=False, compare=False)

    def estimated(self, forecast: Forecast, scores: Scores | None) -> "Result":
        (age, sigma), (lower, upper) = forecast.estimate(), forecast.interval(self.level, scores)
        years = {"age": round(age, 2), "lower": round(lower, 2), "upper": round(upper, 2)}
        return replace(self, sigma=round(sigma, 3), forecast=forecast, **years)  # type: ignore[arg-type]

    def declined(self, status: str, message: str) -> "Result":
        return replace(self, status=status, message=message)

    def probability(self, at_least: float = 0, below: float = math.inf) -> float | None:
        """That the age is in this range; None where there is no estimate."""
        return self.forecast.probability(at_least, below) if self.forecast else None

    def to_dict(
        self, under: Sequence[float] = (18,), over: Sequence[float] = (65,)
    ) -> dict[str, Any]:
        chances = {f"p_under_{years:g}": self.probability(below=years) for years in under}
        chances |= {f"p_over_{years:g}": self.probability(at_least=years) for years in over}
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        # No model has shown that it is right more often than 999 times in 1,000.
        return plain | {
            n: p if p is None else round(min(max(p, 0.001), 0.999), 3) for n, p in chances.items()
        }

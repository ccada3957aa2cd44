"""Ages and sexes, as people and corpora write them."""

import re
from dataclasses import dataclass

OLDEST = 120.0  # years
_YEARS = r"(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)"
_AGE = re.compile(rf"{_YEARS}(?:(?:\s*(?:[-–—−]|to)\s*|\s+){_YEARS})?(?:\s*(?:y|yrs?|years?))?")
_SEXES = {"m": "m", "male": "m", "man": "m", "male_masculine": "m"} | {
    "f": "f",
    "female": "f",
    "woman": "f",
    "female_feminine": "f",
}


@dataclass(frozen=True)
class Age:
    """A range of years; an exact age has `low == high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 <= self.low <= self.high <= OLDEST or self.high == 0:  # 0 is a common "unknown"
            raise ValueError(f"impossible age {self}: expected above 0 and at most {OLDEST:g}")

    @classmethod
    def parse(cls, text: str) -> "Age":
        """Read `34`, `34.5`, `34,5`, `30-39` or `30 39`."""
        match = _AGE.fullmatch(text.replace("\uff0e", ".").strip().lower())
        if not match:
            raise ValueError(f"{text[:50]!r} is not an age in years, nor a range such as 30-39")
        low, high = (float(part.replace(",", ".")) for part in (match[1], match[2] or match[1]))
        return cls(low, high)

    @classmethod
    def parse_if_known(cls, text: str) -> "Age | None":
        """For publishers' tables, which mark unknown ages in undocumented ways."""
        try:
            return cls.parse(text)
        except ValueError:
            return None

    @property
    def midpoint(self) -> float:
        return (self.low + self.high) / 2

    def __str__(self) -> str:
        return f"{self.low:g}" if self.low == self.high else f"{self.low:g}-{self.high:g}"


def age_and_range(age: str, low: str, high: str) -> tuple[Age | None, Age | None]:
    """From the fields age, age_min and age_max, which must agree; each may be empty."""
    exact, first, last = (Age.parse(text) if text else None for text in (age, low, high))
    if bool(first) != bool(last):
        raise ValueError("a range needs both age_min and age_max")
    bounds = Age(first.low, last.high) if first and last else None
    if exact and bounds and not bounds.low <= exact.midpoint <= bounds.high:
        raise ValueError(f"age {exact} conflicts with the range {bounds}")
    return exact, bounds


def parse_sex(text: str) -> str | None:
    """Kaldi's `m` or `f`; None for anything else."""
    return _SEXES.get(text.strip().lower())

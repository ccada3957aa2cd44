"""Kaldi's option files: one `--name=value` a line, read into a dataclass."""

import dataclasses
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from uncertain_age.errors import InputError
from uncertain_age.storage.files import read_text

_BOOLEANS = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}


def parse_bool(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"'{text}' is neither true nor false")
    return _BOOLEANS[text.lower()]


@dataclasses.dataclass(frozen=True)
class KaldiOptions:
    """Fields carry Kaldi's names; `__post_init__` raises ValueError for impossible values."""

    # Kaldi options of which we implement just one value.
    FIXED: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        """Options that the file leaves out keep their defaults; unknown ones are errors."""
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
        values = {}
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if not (line := line.partition("#")[0].strip()):
                continue
            flag, _, text = line.partition("=")
            name = flag.strip().removeprefix("--").replace("-", "_").lower()
            try:
                if not flag.startswith("--") or len(flag.split()) > 1:
                    raise ValueError("expected --name=value")
                if name in defaults:
                    values[name] = _parse_like(defaults[name], text.strip())
                elif name not in cls.FIXED:
                    known = ", ".join(f"--{n.replace('_', '-')}" for n in defaults)
                    raise ValueError(f"unknown or not implemented; the options are {known}")
                elif _parse_like(cls.FIXED[name], text.strip()) != cls.FIXED[name]:
                    raise ValueError(f"only {str(cls.FIXED[name]).lower()} is implemented")
            except ValueError as error:
                raise InputError(f"{path}:{number}: {line:.200}: {error}") from None
        try:
            return cls(**values)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None


def _parse_like(example: Any, text: str) -> Any:
    if isinstance(example, bool):
        return parse_bool(text)
    if isinstance(example, str):
        return text
    with suppress(ValueError, OverflowError):
        if math.isfinite(value := type(example)(text)):
            return value
    raise ValueError("expected a whole number" if isinstance(example, int) else "expected a number")

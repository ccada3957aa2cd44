"""Speech tools that know when they do not know."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uncertain_age.age.predictor import Model

__version__ = "0.2.0"


def load_model(folder: str | os.PathLike[str] | None = None, device: str = "auto") -> "Model":
    """The age model in `folder`, or else the one that comes with the package."""
    from uncertain_age.age.predictor import Model
    from uncertain_age.screening.bundled import BUNDLED

    return Model(BUNDLED / "compact" if folder is None else Path(folder), device)

"""The networks that come with the package."""

from pathlib import Path

BUNDLED = Path(__file__).resolve().parent.parent / "bundled"
SCREENING = ("detector", "voices")

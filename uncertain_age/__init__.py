"""Speech tools that know when they do not know."""

__version__ = "0.1.0"

"""Corpus readers, which all yield `Clip` records; folds; the simulator."""

"""Measures on posteriors, and accuracy prediction, for any classifier of frames."""

from uncertain_age.monitor.arrays import fit, measure
from uncertain_age.monitor.model import Monitor, Score
from uncertain_age.monitor.pooled import Pooled

load = Monitor.load

__all__ = ["Monitor", "Pooled", "Score", "fit", "load", "measure"]

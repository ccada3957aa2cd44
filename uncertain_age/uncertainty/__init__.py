"""Aggregation, calibration and metrics for any Gaussian regression. NumPy only."""

"""Mahalanobis distance from a cloud of points."""

import numpy as np


def whitening(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """W such that |(x − mean) W|² is the squared Mahalanobis distance per dimension.

    `shrinkage` of the mean variance is added to each, so that dead units do no harm.
    """
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 0) + shrinkage * max(values.mean(), 1e-12)
    return np.asarray(vectors / np.sqrt(values * len(values)))


def mahalanobis(rows: np.ndarray, mean: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """Of each row; about 1 for rows like those behind `mean` and `whitener`."""
    white = (rows - mean) @ whitener
    return np.asarray(np.sqrt(np.vecdot(white, white)))

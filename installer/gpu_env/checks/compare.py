"""The one comparison of a device's numbers with NumPy's."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

TOLERANCE = 1e-4
"""Roomy for single precision, and too tight for TF32 or half precision."""


class WrongResult(Exception):
    """The device computed, and its numbers are wrong."""


def expect_close(
    what: str, got: ArrayLike, expected: ArrayLike, tolerance: float = TOLERANCE
) -> float:
    """Return the largest error as a share of the largest expected value, or raise WrongResult."""
    ours, theirs = np.asarray(got), np.asarray(expected)
    if ours.shape != theirs.shape:
        raise WrongResult(f"{what} has the shape {ours.shape}, not {theirs.shape}")
    if not np.isfinite(ours).all():
        raise WrongResult(f"{what} holds NaN or infinity")
    gaps = np.abs(ours.astype(np.complex128) - theirs)
    error = float(gaps.max() / (np.abs(theirs).max() or 1.0))
    if error <= tolerance:
        return error
    worst = gaps.argmax()
    place = f" at element {worst}" if ours.size > 1 else ""
    raise WrongResult(
        f"{what} is {ours.flat[worst]:.6g}{place}, where NumPy has {theirs.flat[worst]:.6g}"
    )

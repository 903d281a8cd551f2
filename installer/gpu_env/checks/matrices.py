"""Test data that is the same everywhere, and the judge of every determinant."""

from collections.abc import Callable

import numpy as np

from gpu_env.checks.compare import Array, expect_close

ORDER = 8
"""The rows and columns of each matrix whose determinant is asked for."""


def sample(*shape: int, seed: int) -> Array:
    """Single-precision values between -1 and 1."""
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def needs_row_swaps() -> Array:
    """Well conditioned, with zeros on its diagonal, and an odd number of swaps from dominant."""
    matrix = np.roll(2 * np.eye(ORDER, dtype=np.float32), 1, axis=0)
    matrix += sample(ORDER, ORDER, seed=1) / 4
    np.fill_diagonal(matrix, 0)
    return matrix


def judge_determinants(determinant: Callable[[Array], float]) -> str:
    """Say what `determinant` got right, or raise WrongResult. It gets row-major float32."""
    of_identity = determinant(np.eye(ORDER, dtype=np.float32))
    expect_close("the identity's determinant", of_identity, 1.0)
    expected = np.linalg.det(needs_row_swaps().astype(np.float64))
    got = determinant(needs_row_swaps())
    expect_close("the determinant of a matrix that needs row swaps", got, expected)
    return f"det(I) = {of_identity:.1f}; with row swaps {got:.4f} (NumPy {expected:.4f})"

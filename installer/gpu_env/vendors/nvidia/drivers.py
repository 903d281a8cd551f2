"""Which CUDA each NVIDIA driver runs."""

import functools
from pathlib import Path
from typing import Any

import tomli

from gpu_env.model.versions import major, numbers


@functools.cache
def _table() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def cuda_for_driver(driver: str) -> str | None:
    """The newest CUDA that a driver supports in full, or None for one older than the table."""
    return _by_branch("branches", driver)


def cuda_releases() -> list[str]:
    return list(_table()["branches"].values())


def runs(supported: str, cuda: str) -> bool:
    """Whether a driver for one CUDA runs another. Minor-version compatibility began with 11."""
    if major(cuda) < 11:
        return numbers(supported) >= numbers(cuda)
    return major(supported) >= major(cuda)


def oldest_arch(driver: str | None) -> str:
    """The oldest compute capability that a driver runs, or "0" where it may be any."""
    return _by_branch("oldest-gpu", driver or "0") or "0"


def _by_branch(table: str, driver: str) -> str | None:
    rows: dict[str, str] = _table()[table]
    reached = [branch for branch in rows if int(branch) <= major(driver)]
    return rows[max(reached, key=int)] if reached else None


def min_driver(cuda: str) -> dict[str, str]:
    """By system, the oldest driver that runs this release. Empty for an unknown major."""
    return dict(_table()["min-driver"].get(str(major(cuda)), {}))

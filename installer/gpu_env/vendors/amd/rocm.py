"""The gfx targets of AMD's GPUs, and PyTorch's ROCm builds for them."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli

from gpu_env.model.versions import numbers

TARGET = re.compile(r"gfx[0-9]{1,2}[0-9a-f]{2}")


@functools.cache
def _table() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def releases_for(archs: Sequence[str]) -> list[str]:
    """The builds that serve all these targets, newest first. With no target, there are none."""
    firsts = [_table()["targets"].get(arch, {}).get("since") for arch in archs]
    if not firsts or None in firsts:
        return []
    oldest = max(map(numbers, firsts))
    return [release for release in _table()["releases"] if numbers(release) >= oldest]


def target_of(name: str) -> str | None:
    """A letter after the model, as in "RX 6800M", can mean another chip."""
    for arch, row in _table()["targets"].items():
        models = "|".join(model.replace(" ", " ?") for model in row["gpus"])
        if re.search(rf"\b({models})(XTX?|GRE)?\b", name[:256], re.IGNORECASE):
            return str(arch)
    return None


def override_for(arch: str) -> str | None:
    version: str | None = _table()["overrides"].get(arch[:6])
    return version

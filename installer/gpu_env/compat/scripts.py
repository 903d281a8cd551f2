"""The files with which a node decides whether to use a prefix's forward-compatibility driver."""

from collections.abc import Collection
from pathlib import Path

from gpu_env.compat.choice import COMPAT_DRIVER, NEEDED_CUDA
from gpu_env.model.plan import Plan

CHOOSER = "compat/choose.sh"
_SOURCES = {CHOOSER: "choose.sh", "compat/choose.py": "choice.py"}


def compat_scripts(plan: Plan, paths: Collection[str]) -> dict[str, str]:
    """By their path in a prefix that holds `paths`."""
    if COMPAT_DRIVER not in paths:
        return {}
    folder = Path(__file__).parent
    texts = {path: (folder / name).read_text(encoding="utf-8") for path, name in _SOURCES.items()}
    return texts | {NEEDED_CUDA: f"format 1, for CUDA {plan.cuda}\n"}

"""The GPU checks: every module in `gpu_env.checks.cuda.gpu` is one."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from gpu_env.checks.cuda import gpu
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.cuda.tools import OF_TOOLS
from gpu_env.model.plan import Plan, Wheel

if TYPE_CHECKING:
    from gpu_env.checks.cuda.bench import Check

_FIRST = ("determinant", "mnist")
OPTIONAL = {"cutensor": ">=2", "cudss": ">=0.8", "nvcomp": ">=5.3", "compiler": "", "compat": ""}
"""The checks that bear the name of an optional component, with the versions that they can call."""


def gpu_check_ids() -> list[str]:
    """Found without importing them, since NumPy would delay the start of every child."""
    found = sorted(module.name for module in pkgutil.iter_modules(gpu.__path__))
    return list(dict.fromkeys([*_FIRST, *found]))


def unmentioned(plan: Plan) -> list[str]:
    """The checks that are left out unless they are named, since their components are absent."""
    return [id for id in (*OPTIONAL, *OF_TOOLS) if not plan.wheel(OF_TOOLS.get(id, id))]


def can_call(wheel: Wheel) -> bool:
    versions = OPTIONAL.get(wheel.component)
    return not versions or SpecifierSet(versions).contains(wheel.version, prereleases=True)


def gpu_check(id: str) -> "Check":
    check: Check = importlib.import_module(f"{gpu.__name__}.{id}").CHECK
    return check


def lacking(id: str, libraries: PrefixLibraries) -> list[str]:
    """The components that a check needs, and that were not installed."""
    if id in OF_TOOLS:
        return [] if OF_TOOLS[id] in libraries.installed else [OF_TOOLS[id]]
    check = gpu_check(id)
    missing = [api.component for api in check.apis if api.stem not in libraries.stems]
    return missing + [name for name in check.components if name not in libraries.installed]

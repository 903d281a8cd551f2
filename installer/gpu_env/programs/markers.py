"""The values that a requirement's marker is judged by: a venv's or a wheel's, never our own."""

import os
import re
from collections.abc import Sequence

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName

from gpu_env.model.systems import LINUX, WINDOWS

Platforms = Sequence[dict[str, str]]
"""Each Python and system that a program may run on."""

ANY_PYTHON = range(8, 17)
_ANY_PROCESSOR = ("x86_64", "aarch64")
_PROCESSOR = re.compile(r"x86_64|aarch64|ppc64")
_EXTRA = re.compile(r'extra == "([^"]*)"|"([^"]*)" == extra')


def of_wheel(path: str) -> Platforms:
    """Its tags can be read even from a name that a browser or a user has changed."""
    name = os.path.basename(path).lower()
    tag = re.search(r"-cp3(\d{1,3})-cp3", name)
    return on(system_of_wheel(name), name, int(tag[1]) if tag else None)


def system_of_wheel(name: str) -> str:
    return WINDOWS if "-win_" in name else LINUX


def on(system: str, machine: str, python_minor: int | None = None) -> Platforms:
    if system != WINDOWS:
        return on_linux(machine, python_minor)
    windows = {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows"}
    alike = on_linux("x86_64", python_minor)
    return [linux | windows | {"platform_machine": "AMD64"} for linux in alike]


def on_linux(machine: str, python_minor: int | None = None) -> Platforms:
    """`machine` is any text that names the processor. What is not known may be anything."""
    return [
        {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": processor.replace("ppc64", "ppc64le"),
            "python_version": f"3.{minor}",
            "python_full_version": f"3.{minor}.0",
        }
        for minor in ([python_minor] if python_minor else ANY_PYTHON)
        for processor in _PROCESSOR.findall(machine)[-1:] or _ANY_PROCESSOR
    ]


def holds(marker: Marker | None, platforms: Platforms, extra: str = "") -> bool:
    try:
        return not marker or any(
            marker.evaluate({**platform, "extra": extra}) for platform in platforms
        )
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError):
        return False


def holds_with_an_extra(marker: Marker | None, platforms: Platforms) -> bool:
    extras = {"".join(either) for either in _EXTRA.findall(str(marker))}
    return any(holds(marker, platforms, extra) for extra in extras)

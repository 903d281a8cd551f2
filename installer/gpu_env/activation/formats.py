"""An environment's variables for readers that are no shell: dotenv files, GitHub and Docker."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path

from gpu_env.prefix.names import check_prefix
from gpu_env.prefix.variables import SPARE, activated, assignments_of
from gpu_env.vendors.nvidia import driver_files

_THE_IMAGES_OWN = ("PATH", "PYTHONPATH")


def _values(prefix: str, environ: Mapping[str, str]) -> dict[str, str]:
    """GITHUB_ENV expands nothing, and is read on this machine. So a list keeps what it has here."""
    inside = activated(prefix, environ)
    applied = [setting for setting in (*assignments_of(prefix), SPARE) if setting.holder in inside]
    return {setting.variable: inside[setting.variable] for setting in applied}


def _dotenv(prefix: str, _: Mapping[str, str]) -> str:
    """For a container, so nothing of this machine's goes in.

    Docker expands nothing in such a file, and each line replaces the image's value. So the lists
    through which an image finds its own programs and modules are left out.
    """
    check_prefix(Path(prefix))
    values: dict[str, str] = {}
    for setting in assignments_of(prefix):
        name = setting.variable
        if name not in _THE_IMAGES_OWN:
            rest = setting.separator + values[name] if name in values else ""
            values[name] = setting.default or setting.value(prefix) + rest
    if "LD_LIBRARY_PATH" in values:
        values["LD_LIBRARY_PATH"] += f":{driver_files.PATH_IN_A_CONTAINER}"
    return "".join(f"{name}={value}\n" for name, value in values.items())


def _github(prefix: str, environ: Mapping[str, str]) -> str:
    end = f"end_{secrets.token_hex(8)}"
    return "".join(
        f"{name}<<{end}\n{value}\n{end}\n" if _has_lines(value) else f"{name}={value}\n"
        for name, value in _values(prefix, environ).items()
    )


def _has_lines(value: str) -> bool:
    return "\n" in value or "\r" in value


def _docker(prefix: str, _: Mapping[str, str]) -> str:
    """A list keeps what the image has, and nothing of this machine's goes in."""
    check_prefix(Path(prefix))
    values: dict[str, str] = {}
    for setting in assignments_of(prefix):
        name, gap = setting.variable, setting.separator
        if setting.default:
            values[name] = f"${{{name}:-{setting.default}}}"
            continue
        rest = gap + values[name] if name in values else f"${{{name}:+{gap}${{{name}}}}}"
        values[name] = setting.value(prefix).replace('"', '\\"') + (rest if gap else "")
    return "".join(f'ENV {name}="{value}"\n' for name, value in values.items())


FORMATS: dict[str, Callable[[str, Mapping[str, str]], str]] = {
    "dotenv": _dotenv,
    "github": _github,
    "docker": _docker,
}

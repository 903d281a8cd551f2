"""The files from which build systems learn what a toolkit holds."""

import json
import posixpath
from collections.abc import Collection

from gpu_env.model.plan import Plan
from gpu_env.model.prefix_paths import FOR_LINKER, PKG_CONFIG, TOOLKIT
from gpu_env.vendors.nvidia.toolkit_names import LISTED_AS, NUMBERED_APART, PKG_CONFIG_NAMES

_PKG_CONFIG_FILE = """\
cudaroot=${{pcfiledir}}/../..
libdir=${{cudaroot}}/{folder}
includedir=${{cudaroot}}/include

Name: {name}
Description: lib{library} of a gpu-env environment
Version: {version}
Libs: -L${{libdir}} -l{library}
Cflags: -I${{includedir}}
"""


def version_file(plan: Plan) -> dict[str, str]:
    """CMake reads the toolkit's version from here when there is no `nvcc`."""
    return {TOOLKIT: f"CUDA Version {_version(plan)}\n"} if plan.cuda else {}


def toolkit_metadata(plan: Plan, paths: Collection[str]) -> dict[str, str]:
    """Each file's text, by its path in a prefix that holds `paths`."""
    if not plan.cuda:
        return {}
    texts = {"version.json": _version_json(plan)}
    held = set(paths)
    for name, library in PKG_CONFIG_NAMES.items():
        if text := _pkg_config(name, library, plan.cuda, held):
            texts[f"{PKG_CONFIG}/{name}-{plan.cuda}.pc"] = texts[f"{PKG_CONFIG}/{name}.pc"] = text
    for wheel in filter(None, map(plan.wheel, NUMBERED_APART)):
        if text := _pkg_config(wheel.component, wheel.component, wheel.version, held):
            texts[f"{PKG_CONFIG}/{wheel.component}.pc"] = text
    return {path: text for path, text in texts.items() if path not in held}


def _version(plan: Plan) -> str:
    runtime = plan.wheel("runtime")
    return ".".join(runtime.version.split(".")[:3]) if runtime else f"{plan.cuda}.0"


def _version_json(plan: Plan) -> str:
    packages = {w.name.removeprefix("cuda-").removesuffix("-api"): w.version for w in plan.archives}
    parts = {"cuda": {"name": "CUDA SDK", "version": _version(plan)}}
    for part, version in (packages | plan.versions).items():
        if part in LISTED_AS:
            key, title = LISTED_AS[part]
            parts[key] = {"name": title, "version": version}
    # Scripts search NVIDIA's file line by line, so this has its spacing.
    return json.dumps(parts, indent=3, separators=(",", " : "), sort_keys=True) + "\n"


def _pkg_config(name: str, library: str, version: str, held: Collection[str]) -> str | None:
    file = f"lib{library}.so"
    if f"{FOR_LINKER}/{file}" in held:
        folder = posixpath.dirname(FOR_LINKER)
    elif f"lib/stubs/{file}" in held:
        folder = "lib/stubs"
    else:
        return None
    return _PKG_CONFIG_FILE.format(name=name, library=library, version=version, folder=folder)

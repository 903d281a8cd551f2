"""Where each member of a wheel goes in a prefix, and the links that programs expect there."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

from gpu_env.catalog.payload import is_licence
from gpu_env.model.plan import Plan, Wheel
from gpu_env.model.prefix_paths import DEBUGGER, FOR_LINKER
from gpu_env.prefix.placements import TARGETS, place

_FOLDERS = {name: name for name in ("bin", "compute-sanitizer", "include", "lib", "nvvm")}
_FOLDERS["lib64"] = "lib"
_LINKABLE = re.compile(r"lib/(lib[^/]+\.(?:a|so(?:\.[0-9.]+)?))")
_COMMANDS = {f"bin/{name}": f"{DEBUGGER}/bin/{name}" for name in ("cuda-gdb", "cuda-gdbserver")}
_VERSIONED_LIBRARY = re.compile(r"lib/(?P<stem>lib[^/]+\.so)\.(?P<version>[0-9.]+)")
_NVVM_NAMES = [
    f"{folder}/{name}"
    for folder in ("lib", "nvvm/lib64")
    for name in ("libnvvm.so", "libnvvm.so.4")
]


def destination(wheel: Wheel, member: str) -> str | None:
    """The member's path in the prefix, or None where it is dropped."""
    if not wheel.is_wheel:
        return place(wheel, member)
    parts = member.split("/")
    # The runtime wheel's OpenCL loader would shadow the system's.
    if parts[-1] == "__init__.py" or parts[-1].startswith("libOpenCL.so"):
        return None
    if parts[-1] == "nvcc.profile":  # `toolchain` writes one that suits a prefix.
        return None
    if is_licence(member):
        inside = "/".join(parts[1:]).removeprefix("licenses/")
        return f"licenses/{wheel.name}/{inside}"
    # `nvidia/cublas/lib/…`, `nvidia/cu13/lib/…` and `cusparselt/lib/…` all become `lib/…`.
    package_depth = 2 if parts[0] == "nvidia" else 1
    top, *rest = parts[package_depth:] or [""]
    if parts[-1].endswith(".dll"):
        return _dll_place(top, rest, parts[-1])
    if top in _FOLDERS and rest:
        return "/".join([_FOLDERS[top], *rest])
    # TensorRT keeps its libraries beside its `__init__.py`.
    if wheel.component.startswith("tensorrt") and _VERSIONED_LIBRARY.fullmatch(f"lib/{top}"):
        return f"lib/{top}"
    return f"opt/{wheel.name}/{member}"


def _dll_place(top: str, rest: list[str], name: str) -> str:
    """As in NVIDIA's toolkit for Windows, which since CUDA 13 keeps its own DLLs in `bin/x64`."""
    folder = "nvvm/bin" if top == "nvvm" else "bin"
    return f"{folder}/x64/{name}" if "x86_64" in rest else f"{folder}/{name}"


def second_names(files: Collection[str]) -> dict[str, str]:
    """Where there are no links, a file that programs also seek elsewhere is there twice."""
    wanted = {f"nvvm/{path}": path for path in files if path.startswith("bin/x64/nvvm64_")}
    return {path: first for path, first in wanted.items() if path not in files}


def links(
    plan: Plan, files: Collection[str], carried: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Each link's path, with its relative target. A real file always keeps its name.

    `carried` are the links that archives bring, with the paths that they lead to.
    """
    wanted = dict(carried or {})
    commands = [(path, target) for path, target in _COMMANDS.items() if target in files]
    for path, target in (*_library_names(plan, files), *_nvvm_names(files), *commands):
        if path not in files:
            wanted.setdefault(path, target)
    for alias, plain in plan.aliases.items():
        target = wanted.get(f"lib/{plain}", f"lib/{plain}")
        if (target in files or target in wanted) and f"lib/{alias}" not in files:
            wanted.setdefault(f"lib/{alias}", target)
    if plan.cuda and any(path.startswith("include/") for path in files):
        for match in filter(None, map(_LINKABLE.fullmatch, [*files, *wanted])):
            wanted[f"{FOR_LINKER}/{match[1]}"] = match[0]
        if targets := TARGETS.get(plan.platform):  # Meson looks only there.
            wanted |= {f"{targets}/{folder}": folder for folder in ("include", "lib")}
    relative = {
        path: posixpath.relpath(f"/{target}", f"/{posixpath.dirname(path)}")
        for path, target in wanted.items()
    }
    return {"lib64": "lib", **dict(sorted(relative.items()))}


def _library_names(plan: Plan, files: Collection[str]) -> Iterator[tuple[str, str]]:
    cudnn = plan.wheel("cudnn")
    for path in sorted(files):
        if match := _VERSIONED_LIBRARY.fullmatch(path):
            yield f"lib/{match['stem']}", path
            # cuDNN asks for `.so.X.Y.Z` and `.so.X.Y` first; without them a system copy wins.
            if cudnn and match["stem"].startswith("libcudnn"):
                for length in (2, 3):
                    version = ".".join(cudnn.version.split(".")[:length])
                    yield f"lib/{match['stem']}.{version}", path


def _nvvm_names(files: Collection[str]) -> Iterator[tuple[str, str]]:
    """CUDA 11 and 12 ship `nvvm/lib64/libnvvm.so`, and CUDA 13 ships `lib/libnvvm.so.4`."""
    if real := next((name for name in _NVVM_NAMES if name in files), None):
        yield from ((name, real) for name in _NVVM_NAMES)

"""A program's own NVIDIA libraries, and the variables under which they win over a prefix's.

LD_LIBRARY_PATH beats a RUNPATH, and cuDNN and NVRTC open their parts late and by name. So the
program's copies must stand before ours on that same path. `run` imports this module.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

OWN = "GPU_ENV_OWN"
"""Holds the folders that were put before the prefix."""
OWN_TOOLS = "GPU_ENV_OWN_TOOLS"
"""Holds the folder whose ptxas and libdevice took the place of the prefix's, and that prefix."""

_SEARCHED = "PATH" if os.name == "nt" else "LD_LIBRARY_PATH"
_PACKAGES_WITH_LIB = ("torch", "cusparselt", "cutensor")
# What NVIDIA's libraries ask of each other, after "lib".
_NEIGHBOURS = ("cublas", "cudart", "cudnn", "cufft", "cusparse", "nvJitLink", "nvrtc")
_NVIDIAS = (
    *("lib" + stem for stem in _NEIGHBOURS),
    *("libcudss", "libcufile", "libcupti", "libcurand", "libcusolver", "libcutensor", "libcudla"),
    *("libnv", "libnccl", "libnpp", "libtensorrt", "libcheckpoint", "libpcsampling", "nvshmem_"),
    "libOpenCL",
)
_SEARCHED_BELOW = ("glibc-hwcaps", "tls", "x86_64", "haswell", "avx512_1", "aarch64", "atomics")
# Half a set does not load: these libraries import the newest symbols of that wheel's, from 12 on.
_IMPORTED_BY = (
    ("nvidia_nvjitlink", "libnvJitLink", ("libcusparse.so.12",)),
    ("nvidia_cublas", "libcublas", ("libcusolver.so.11", "libcusolver.so.12")),
)
_SOLVERS = {"cupy", "jax_plugins", "nvmath", "paddle", "tensorflow", "torch"}
_TOOL_SETTINGS = (("CUDA_ROOT", "{}"), ("XLA_FLAGS", '--xla_gpu_cuda_data_dir="{}"'))


def names_in(folder: str) -> "list[str]":
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def library_folders(python_path: "Iterable[str]") -> "list[str]":
    """Where pip and conda put NVIDIA's libraries, given the folders that a Python imports from."""
    wheels, conda = [], []
    for path in python_path:
        names = names_in(path)
        wheels += [f"{path}/{name}/lib" for name in _PACKAGES_WITH_LIB if name in names]
        wheels += [f"{path}/nvidia/{name}/lib" for name in names_in(f"{path}/nvidia")]
        if os.path.isdir(f"{path}/nvidia/cuda_nvcc"):
            wheels.append(f"{path}/nvidia/cuda_nvcc/nvvm/lib64")
        wheels += [f"{path}/{name}" for name in names if name.endswith((".libs", "_libs"))]
        if os.path.isdir(f"{path}/../../../conda-meta") and path.endswith("/site-packages"):
            conda += [f"{path}/../..", f"{path}/../../../nvvm/lib64"]
    return list(dict.fromkeys(map(os.path.realpath, wheels + conda)))


def cuda_major(prefix: str) -> str:
    return _cuda_of(prefix).partition(".")[0]


def _cuda_of(prefix: str) -> str:
    try:
        with open(prefix + "/version.txt", "rb") as file:
            return file.read().split()[-1].decode()
    except (OSError, IndexError, ValueError):
        return ""


def own_copies(prefix: str, folders: "list[str]") -> "dict[str, str]":
    """Each name in the prefix's `lib` that the program has a library for, and that library."""
    # Some names are in the wheels of two majors. Whoever finds no copy alone wants the prefix's.
    ours = f"/nvidia/cu{cuda_major(prefix)}/lib"
    folders = sorted(folders, key=lambda f: f[:-6].endswith("/nvidia/cu") and not f.endswith(ours))
    by_stem: dict[str, dict[str, str]] = {}
    for folder in folders:
        for name in names_in(folder):
            stem, is_library, _ = name.partition(".so")
            if is_library:
                by_stem.setdefault(stem, {}).setdefault(name, f"{folder}/{name}")
    held = names_in(prefix + "/lib")
    copies = {}
    for name in held:
        own = by_stem.get(name.partition(".so")[0], {})
        # cuDNN asks for libcudnn_ops.so.9.1.0 before libcudnn_ops.so.9, and wheels have no links.
        fitting = [each for each in own if each != name and _is_short_for(each, name)]
        if name.endswith(".so"):
            fitting = [each for each in own if each in held] + sorted(own, reverse=True)
        paths = [own[each] for each in (name, *fitting) if each in own]
        path = next(filter(_is_sound, paths), None)
        if path:
            copies[name] = path
    # Our link for a bundle's hashed name makes two names one library, and so it must stay.
    for name in [name for name in copies if _is_hashed(name)]:
        plain = os.path.basename(os.path.realpath(f"{prefix}/lib/{name}"))
        copies.setdefault(plain, copies[name])
    for project, stem, users in _IMPORTED_BY:
        is_ours_used = any(name.startswith(users) and name not in copies for name in held)
        names = [name for name in copies if name.startswith(stem)]
        if names and is_ours_used and _is_too_old(project, copies[names[0]], prefix):
            copies.update({name: f"{prefix}/lib/{name}" for name in names})
    return copies


def _is_sound(path: str) -> bool:
    """A link that someone made by hand may pass one major off as another."""
    names = (path, os.path.realpath(path)) if os.path.islink(path) else ()
    majors = {os.path.basename(name).partition(".so.")[2].partition(".")[0] for name in names}
    return os.path.isfile(path) and len(majors - {""}) < 2


def _is_too_old(project: str, library: str, prefix: str) -> bool:
    """Whether a wheel is of an earlier minor than the prefix, beside a package that needs both."""
    beside = names_in(library.rpartition("/nvidia/")[0])
    ours = _release(_cuda_of(prefix))
    owns = [_release(name.partition("-")[2]) for name in beside if name.startswith(project)]
    return any(own[:1] == ours[:1] and own < ours for own in owns) and bool(_SOLVERS & set(beside))


def _release(version: str) -> "list[int]":
    return [int(part) for part in version.split(".")[:2] if part.isdigit()]


def _is_short_for(short: str, name: str) -> bool:
    """A name with no number may be of any major, but NVVM has had only one."""
    return name.startswith(short + ".") and (short == "libnvvm.so" or not short.endswith(".so"))


def prefixes_on(environ: "Mapping[str, str]") -> "list[str]":
    """The environments that are on the library path, however they came there."""
    folders = environ.get(_SEARCHED, "").split(":")
    return [
        f[:-4] for f in folders if f.endswith("/lib") and os.path.isfile(f[:-3] + "gpu-env.json")
    ]


def own_first(environ: "Mapping[str, str]", folders: "list[str]") -> "dict[str, str]":
    """`environ` for the program whose libraries are in `folders`, and no longer for another."""
    result = without_own(environ)
    prefixes = prefixes_on(result) if folders else []
    copies: dict[str, str] = {}
    for prefix in reversed(prefixes):
        tools = _own_tools(folders) or _tools_outside(result, prefix, folders)
        if tools and _repoint(result, prefix, tools):
            result[OWN_TOOLS] = f"{tools}:{prefix}"
        folders = with_nvvm(result, prefix, folders)
        copies.update(own_copies(prefix, folders))
    front = _front(copies, folders) if copies else []
    if front:
        path = result[_SEARCHED].split(":")
        at = path.index(prefixes[0] + "/lib")
        result[_SEARCHED] = ":".join(path[:at] + front + path[at:])
        result[OWN] = ":".join(front)
    return result


def _front(copies: "dict[str, str]", folders: "list[str]") -> "list[str]":
    """NVIDIA's wheels go there whole. Other folders also hold the likes of libstdc++."""
    from .links import folder_of_links

    held = {folder: {name for name in names_in(folder) if ".so" in name} for folder in folders}
    seen: set[str] = set()
    twice: set[str] = set()
    for names in held.values():
        twice |= seen & names
        seen |= names
    # Where the prefix is not in the way, each package must go on finding the copy that it chose.
    twice -= set(copies)
    whole, links = [], {}
    for folder in dict.fromkeys(f for f in map(os.path.dirname, copies.values()) if f in held):
        is_wheel = folder.split("/")[-3:-2] == ["nvidia"] and not set(folder) & set(":;$")
        if is_wheel and not held[folder] & twice and _holds_only_nvidias(folder):
            whole.append(folder)
        else:  # A library that is reached through a link looks for its neighbours beside the link.
            paths = {n: f"{folder}/{n}" for n in held[folder] - twice if _may_be_needed(n)}
            links.update({name: path for name, path in paths.items() if _is_sound(path)})
    links.update(copies)
    for name, path in copies.items():
        if [f"{folder}/{name}" for folder in whole if name in held[folder]] == [path]:
            del links[name]
    try:
        return [folder_of_links(links), *whole] if links else whole
    except OSError as error:
        sys.stderr.write(
            "warning: gpu-env's libraries may take the place of this program's own, since it has "
            f"nowhere to put links ({error}); set XDG_CACHE_HOME to a folder of your own\n"
        )
        return whole


def _holds_only_nvidias(folder: str) -> bool:
    """Every program would load a libtinfo from it, even from the subfolders for its processor."""
    names = names_in(folder)
    is_flat = not any(name in _SEARCHED_BELOW for name in names)
    return is_flat and all(name.startswith(_NVIDIAS) for name in names if ".so" in name)


def _may_be_needed(name: str) -> bool:
    return name[3:].startswith(_NEIGHBOURS) or _is_hashed(name)


def _is_hashed(name: str) -> bool:
    """auditwheel gives a hash to each library that it bundles, as in libz-d8a329de.so.1."""
    stem = name.partition(".so")[0]
    return stem[-9:-8] == "-" and not stem[-8:].strip("0123456789abcdef")


def _own_tools(folders: "list[str]") -> "str | None":
    """XLA takes ptxas and libdevice from where our variables point, before its own wheel."""
    roots = map(os.path.dirname, folders)
    return next((root for root in roots if os.path.isdir(root + "/nvvm/libdevice")), None)


def _tools_outside(environ: "Mapping[str, str]", prefix: str, folders: "list[str]") -> "str | None":
    """The toolkit that a program of another major would compile with, were it not for the prefix.

    A JAX for CUDA 13 with no ptxas of its own takes the system's, and aborts with that of CUDA 11.
    """
    names = (name.split(".") for folder in folders for name in names_in(folder))
    majors = {parts[2] for parts in names if parts[:2] == ["libcudart", "so"] and parts[2:]}
    if not majors or cuda_major(prefix) in majors:
        return None
    roots = [environ.get("GPU_ENV_OLD_CUDA_ROOT", "")]
    roots += [os.path.dirname(folder.rstrip("/")) for folder in environ.get("PATH", "").split(":")]
    roots += [environ.get("GPU_ENV_OLD_CUDA_HOME", ""), "/usr/local/cuda"]
    others = (root for root in roots if root not in ("", prefix))
    return next((root for root in others if os.path.isfile(root + "/bin/ptxas")), None)


def with_nvvm(environ: "Mapping[str, str]", prefix: str, folders: "list[str]") -> "list[str]":
    """Numba compiles with a library of that toolkit, whose name is the same in every major."""
    outside = _tools_outside(environ, prefix, folders)
    return [*folders, outside + "/nvvm/lib64"] if outside else folders


def _repoint(environ: "dict[str, str]", old: str, new: str) -> bool:
    """A value that the user chose stays."""
    before = dict(environ)
    for name, form in _TOOL_SETTINGS:
        if name in environ:
            words = f" {environ[name]} ".replace(
                f" {form.format(old)} ", f" {form.format(new)} ", 1
            )
            environ[name] = words[1:-1]
    return environ != before


def without_own(environ: "Mapping[str, str]") -> "dict[str, str]":
    result = dict(environ)
    root, _, prefix = result.pop(OWN_TOOLS, "").rpartition(":")
    if root:
        _repoint(result, root, prefix)
    front = result.pop(OWN, "")
    if front and _SEARCHED in result:
        path = result[_SEARCHED].split(os.pathsep)
        for folder in front.split(os.pathsep):
            if folder in path:
                path.remove(folder)
        result[_SEARCHED] = os.pathsep.join(path)
    return result

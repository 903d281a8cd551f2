"""Hide the machine's own CUDA toolkit and OpenCL from the whole test run, in a mount namespace.

No variable can do it: the loader reads its cache, and `doctor` looks in /usr/local/cuda.
A run of only the GPU tests keeps the toolkit, since to them it is a real rival.

PYTEST_DONT_REWRITE: tests import this plugin before pytest loads it, and it has no assertions.
"""

import ctypes
import functools
import os
import re
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from glob import glob
from pathlib import Path

import pytest

_LIBRARY = re.compile(
    r"lib(cu(dart|blas|dnn|fft|file|pti|rand|solver|sparse|tensor)|nccl|npp"
    r"|nv(rtc|JitLink|ToolsExt|fatbin|jpeg|vm)|pocl|\w*OpenCL)[\w-]*\.so.*"
)
_NAMED_IN_TESTS = re.compile(r"libcudnn|lib(cudart|cublas|nvrtc)\.so\.1[0-2]")
_PROGRAMS = ("nvcc", "ptxas")
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _BIND, _ALL_PRIVATE = 0x1, 0x1000, 0x44000
_libc = ctypes.CDLL(None, use_errno=True)


def pytest_configure(config):
    only_gpu = config.option.markexpr == "gpu" or all("tests/gpu" in a for a in config.args)
    if not only_gpu and not hasattr(config, "workerinput"):
        with suppress(OSError):  # The tests that it would mislead call `require_no_toolkit`.
            _hide(_toolkit(), _closed_devices())


def require_no_toolkit():
    """For a test that expects a library to be missing, where namespaces are not allowed."""
    if left := _misleading():
        pytest.skip(f"needs the right to make a mount namespace, to hide {left[0]}")


@functools.cache
def _misleading():
    paths = [entry for path in _toolkit() for entry in (path, *path.glob("lib*/*"))]
    return [path for path in paths if _NAMED_IN_TESTS.match(path.name)] + _closed_devices()


def _toolkit():
    on_path = os.get_exec_path()
    folders = {*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *on_path, *_cached_folders()}
    folders |= {f"{os.path.dirname(bin)}/{lib}" for bin in on_path for lib in ("lib", "lib64")}
    found = {Path(path) for path in glob("/usr/local/cuda*")}
    for folder in {Path(folder).resolve() for folder in folders if os.path.isabs(folder)}:
        with suppress(OSError):
            names = os.listdir(folder)
            found |= {folder / n for n in names if n in _PROGRAMS or _LIBRARY.fullmatch(n)}
    return _outermost(found)


def _cached_folders():
    if not (ldconfig := shutil.which("ldconfig", path="/sbin:/usr/sbin")):
        return []
    printed = subprocess.run([ldconfig, "-p"], capture_output=True, text=True).stdout
    return re.findall(r"=> (/.*)/", printed)


def _closed_devices():
    """`doctor` blames these for whatever a stand-in driver refuses."""
    nodes = (path for path in Path("/dev").glob("nvidia*") if not path.is_dir())
    return [path for path in nodes if not os.access(path, os.R_OK | os.W_OK)]


def _outermost(paths):
    return sorted(path for path in paths if not set(path.parents) & set(paths))


def _hide(paths, devices):
    if not (paths or devices):
        return
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USER if user else 0))
    try:
        if user:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        _mount("none", "/", flags=_ALL_PRIVATE)
        for device in devices:
            _mount(os.devnull, device, flags=_BIND)
        for folder in _outermost({path.parent for path in paths}):
            _cover(folder, [path for path in paths if folder in path.parents])
    finally:
        if user:  # Give up the rights that came with the namespace.
            _call("capset", (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())


def _cover(folder, paths):
    """Lay a view of `folder` over it, in which `paths` are absent."""
    if f" {folder}/" in Path("/proc/self/mounts").read_text():
        return  # The view would lose what is mounted inside, such as a container's driver.
    with tempfile.TemporaryDirectory() as layer:
        _mount("tmpfs", layer, "tmpfs", options="mode=755")
        try:
            for path in paths:
                whiteout = layer / path.relative_to(folder)
                whiteout.parent.mkdir(parents=True, exist_ok=True)
                os.mknod(whiteout, stat.S_IFCHR, 0)
            for inner, _, _ in os.walk(layer):
                os.chmod(inner, 0o755)
            _mount("overlay", folder, "overlay", _READ_ONLY, f"lowerdir={layer}:{folder}")
        finally:
            _call("umount", os.fsencode(layer))


def _mount(source, target, type="", flags=0, options=""):
    source, target, type, options = map(os.fsencode, (source, target, type, options))
    _call("mount", source, target, type, ctypes.c_ulong(flags), options)


def _call(name, *arguments):
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed")

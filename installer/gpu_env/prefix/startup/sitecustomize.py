"""Python imports this as it starts. It then makes way for the sitecustomize that it hides.

Every Python in an environment compiles this file, 2.7 included, so it must stay short.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _names(folder):  # type: (str) -> list[str]
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _may_hold_cuda(path):  # type: (str) -> bool
    """A quick look at the places that `own.library_folders` searches."""
    for name in _names(path):
        if name in ("nvidia", "cuda", "torch", "cusparselt", "cutensor"):
            return True
        if name.endswith((".libs", "_libs")) and _has_libraries(path + "/" + name):
            return True
    root = path + "/../../.."
    return os.path.isdir(root + "/conda-meta") and _has_libraries(root + "/lib")


def _has_libraries(folder):  # type: (str) -> bool
    names = (name for name in _names(folder) if not name.startswith(("libcurl", "libcups")))
    return any(name.startswith(("libcu", "libnv", "libnccl", "libnpp")) for name in names)


def _add_dlls():  # type: () -> None
    if sys.hexversion >= 0x03080000:  # An older one searches PATH.
        dlls = __import__("_gpu_env.dlls").dlls
        if not dlls.is_gpu_env_itself():
            dlls.use_dlls(os.path.dirname(os.path.dirname(_HERE)))


def _protect():  # type: () -> None
    if os.access(_HERE, os.R_OK):
        # Left open for `gpu-env remove` to see, since a new process title hides our variables.
        os.open(_HERE, os.O_RDONLY)
    inherited = os.environ.get("GPU_ENV_OWN") or os.environ.get("GPU_ENV_OWN_TOOLS")
    if sys.hexversion >= 0x03060000 and (inherited or any(map(_may_hold_cuda, sys.path))):
        __import__("_gpu_env.start").start.start()


def _make_way():  # type: () -> None
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if str(error).replace("'", "") != "No module named sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    try:
        _add_dlls() if os.name == "nt" else _protect()
    finally:
        _make_way()

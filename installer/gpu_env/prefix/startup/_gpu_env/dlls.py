"""Makes a Python on Windows find a prefix's DLLs, where it lacks its own.

Python and ctypes search only the folders that were added, while cuDNN and others search PATH.
"""

import os
import sys

_OWN = "GPU_ENV_OWN"
OUR_FOLDERS = ("bin", "bin\\x64", "nvvm\\bin")
_IN_A_WHEEL = ("bin", "bin\\x86_64", "lib", "nvvm\\bin")
_WITH_DLLS = ("torch", "cusparselt", "cutensor")


def _listing(folder: str) -> "list[str]":
    try:
        return sorted(name.lower() for name in os.listdir(folder))
    except OSError:
        return []


def own_dll_folders(python_path: "list[str]") -> "list[str]":
    """Where pip and conda put NVIDIA's DLLs, given the folders that a Python imports from."""
    found = []
    for path in map(os.path.abspath, filter(None, python_path)):
        names = _listing(path)
        packages = [name for name in _WITH_DLLS if name in names]
        packages += ["nvidia\\" + name for name in _listing(path + "\\nvidia")]
        found += [os.path.join(path, name, inner) for name in packages for inner in _IN_A_WHEEL]
        found += [os.path.join(path, name) for name in names if name.endswith("_libs")]
        root = os.path.dirname(os.path.dirname(path))
        if os.path.isdir(root + "\\conda-meta"):
            found += [os.path.join(root, "Library", inner) for inner in OUR_FOLDERS]
    return [folder for folder in dict.fromkeys(found) if os.path.isdir(folder)]


def use_dlls(root: str) -> "list[str]":
    """`root` holds the prefix's files, and is on PATH. Returns the DLLs that this Python lacks."""
    if sys.platform != "win32":
        return []
    ours = [path for path in (os.path.join(root, f) for f in OUR_FOLDERS) if os.path.isdir(path)]
    held = {n: os.path.join(f, n) for f in ours for n in _listing(f) if n.endswith(".dll")}
    python_path = [path for path in sys.path if isinstance(path, str)]
    own = [f for f in own_dll_folders(python_path) if not held.keys().isdisjoint(_listing(f))]
    # Windows promises no order among these, so the program's own stand at both ends.
    for folder in (*own, *ours, *own):
        os.add_dll_directory(folder)
    path = os.environ.get("PATH", "").split(";")
    for folder in os.environ.pop(_OWN, "").split(";"):  # Those of the Python that started us.
        if folder and folder in path:
            path.remove(folder)
    os.environ["PATH"] = ";".join(own + path)
    if own:
        os.environ[_OWN] = ";".join(own)
    brought = {name for folder in own for name in _listing(folder)}
    return [path for name, path in held.items() if name not in brought]


def is_gpu_env_itself() -> bool:
    """gpu-env may live in this venv. It must see the user's variables, and be able to repair."""
    words = [word.lower() for word in getattr(sys, "orig_argv", [])[1:] if word[:1] != "-"]
    program = next(iter(words), "")
    return program.partition(".")[0] == "gpu_env" or program.endswith(
        ("\\gpu-env.exe", "\\gpu_env\\system\\child_main.py")
    )

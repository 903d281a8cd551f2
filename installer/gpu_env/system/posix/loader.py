"""Loading a library into this process."""

import ctypes
import os
import re
from collections.abc import Mapping


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def load(name: str) -> ctypes.CDLL:
    """As a program would. The OSError starts with what is missing, and then `: cannot`."""
    return ctypes.CDLL(name)


def load_lazily(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(name, os.RTLD_LAZY)


def path_of(library: ctypes.CDLL, symbol: str) -> str:
    """As the loader found it. Raises AttributeError where it lacks the symbol."""
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(getattr(library, symbol), ctypes.byref(info))
    return os.fsdecode(info.file)


def not_found(name: str, env: Mapping[str, str]) -> str | None:
    """The loader's message if no such file exists, which spares a login node a child."""
    folders = re.split("[:;]", env.get("LD_LIBRARY_PATH", ""))
    if any("$" in folder or os.path.lexists(os.path.join(folder, name)) for folder in folders):
        return None
    try:
        # With this flag the loader searches, but runs nothing of what it finds.
        ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError as error:
        if str(error).startswith(f"{name}: cannot open"):
            return str(error)
    return None

"""The driver probe's child process: the only code of this package that loads libcuda."""

import ctypes
from collections.abc import Iterator
from typing import Any

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def ask(soname: str) -> Iterator[dict[str, Any]]:
    """Yield fields of a DriverProbe, each before the next call that could hang."""
    try:
        cuda = ctypes.CDLL(soname)
        info = _SymbolInfo()
        ctypes.CDLL(None).dladdr(cuda.cuInit, ctypes.byref(info))
    except (OSError, AttributeError) as error:
        yield {"load_error": str(error)}
        return
    yield {"library": info.file.decode(errors="surrogateescape")}

    version = ctypes.c_int()
    if cuda.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value > 0:
        yield {"cuda": f"{version.value // 1000}.{version.value % 1000 // 10}"}

    status = cuda.cuInit(0)
    yield {"status": status}
    if status == 0:
        for ordinal in range(_number(cuda.cuDeviceGetCount)):
            yield {"device": _device(cuda, ordinal)}


def _device(cuda: ctypes.CDLL, ordinal: int) -> dict[str, Any]:
    handle = _number(cuda.cuDeviceGet, ordinal)
    name = ctypes.create_string_buffer(256)
    _check(cuda.cuDeviceGetName, name, len(name), handle)
    major = _number(cuda.cuDeviceGetAttribute, _CAPABILITY_MAJOR, handle)
    minor = _number(cuda.cuDeviceGetAttribute, _CAPABILITY_MINOR, handle)
    return {
        "ordinal": ordinal,
        "name": name.value.decode(errors="replace"),
        "arch": f"{major}.{minor}",
        "uuid": _uuid(cuda, handle),
    }


def _uuid(cuda: ctypes.CDLL, handle: int) -> str | None:
    raw = ctypes.create_string_buffer(16)
    # The call came with CUDA 9.2.
    if not hasattr(cuda, "cuDeviceGetUuid") or cuda.cuDeviceGetUuid(raw, handle) != 0:
        return None
    text = raw.raw.hex()
    return f"GPU-{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


def _number(function: Any, *arguments: int) -> int:
    result = ctypes.c_int()
    _check(function, ctypes.byref(result), *arguments)
    return result.value


def _check(function: Any, *arguments: object) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function.__name__} returned {status}")

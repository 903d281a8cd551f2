"""The functions of Windows that Python does not offer, from a table of their signatures."""

import ctypes
import functools
from typing import Any

_TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,  # Handles too.
    "s": ctypes.c_wchar_p,
    "u": ctypes.c_uint32,  # BOOL too.
}
# By library, the result and then the parameters.
_FUNCTIONS = {
    "kernel32": {
        "AssignProcessToJobObject": "u pp",
        "CloseHandle": "u p",
        "CreateFileW": "p suupuup",
        "CreateJobObjectW": "p ps",
        "DeviceIoControl": "u pupupupp",
        "GetCompressedFileSizeW": "u sp",
        "GetModuleFileNameW": "u ppu",
        "GetShortPathNameW": "u spu",
        "K32EnumProcessModulesEx": "u ppupu",
        "K32GetModuleFileNameExW": "u pppu",
        "LocalFree": "p p",
        "OpenProcess": "p uuu",
        "SetDllDirectoryW": "u s",
        "SetErrorMode": "u u",
        "SetInformationJobObject": "u pupu",
        "TerminateJobObject": "u pu",
    },
    "advapi32": {
        "ConvertSidToStringSidW": "u pp",
        "GetNamedSecurityInfoW": "u suuppppp",
        "GetTokenInformation": "u pupup",
        "LookupAccountSidW": "u spppppp",
    },
}
INVALID_HANDLE = ctypes.c_void_p(-1).value
LONGEST_PATH = 32_767


def call(name: str, *arguments: object) -> Any:
    """`ctypes.get_last_error` tells why it failed."""
    return _function(name)(*arguments)


def last_error(path: object = None) -> OSError:
    error = ctypes.WinError(ctypes.get_last_error())
    error.filename = None if path is None else str(path)
    return error


@functools.cache
def _function(name: str) -> Any:
    library = next(library for library, rows in _FUNCTIONS.items() if name in rows)
    types = [_TYPES[letter] for letter in _FUNCTIONS[library][name].replace(" ", "")]
    return ctypes.WINFUNCTYPE(*types, use_last_error=True)((name, ctypes.WinDLL(library)))

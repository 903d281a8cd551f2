"""This process and its callers."""

import ctypes
import io
import os
import signal
import sys
from contextlib import suppress

from gpu_env.system.windows import api

_MAY_READ = 0x410  # PROCESS_QUERY_INFORMATION and PROCESS_VM_READ
_MOST_MODULES, _OF_ANY_WIDTH = 4096, 3


def mapped_files(process: str = "self") -> set[str]:
    """By the names that they were loaded under. A memory map may show another hard link's."""
    number = os.getpid() if process == "self" else int(process)
    if not (handle := api.call("OpenProcess", _MAY_READ, False, number)):
        raise api.last_error()
    modules, used = (ctypes.c_void_p * _MOST_MODULES)(), ctypes.byref(ctypes.c_uint32())
    path, paths = ctypes.create_unicode_buffer(api.LONGEST_PATH), set()
    size = ctypes.sizeof(modules)
    api.call("K32EnumProcessModulesEx", handle, modules, size, used, _OF_ANY_WIDTH)
    for module in filter(None, modules):
        if api.call("K32GetModuleFileNameExW", handle, module, path, len(path)):
            paths.add(os.path.realpath(path.value))
    api.call("CloseHandle", handle)
    return paths


def open_file_count() -> int:
    import psutil

    return psutil.Process().num_handles()


def calling_programs() -> list[str]:
    """Launchers stand between us and the shell."""
    import psutil

    names = []
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            names.append(parent.name())
    return names


def prepare_streams() -> None:
    """An older console must be told to read colours, and a pipe's code page lacks most letters."""
    import colorama

    colorama.just_fix_windows_console()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def shell_bytes(code: str) -> bytes:
    """In the console's code page. Raises UnicodeEncodeError."""
    return code.encode(os.device_encoding(2) or "oem")


def die_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def interrupt_on_termination() -> None:
    signal.signal(signal.SIGBREAK, signal.default_int_handler)

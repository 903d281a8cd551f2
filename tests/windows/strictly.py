"""Runs gpu-env under wine, with the rules of Windows that wine leaves out.

The pages of FILE_RENAME_INFORMATION and of "Maximum Path Length Limitation" state them. With
TEST_SCANNER, each file or folder is also held open for a moment just as it is renamed or deleted.
"""

import _winapi
import os
import sys
import threading

from gpu_env.__main__ import main

_SHARE_ALL_BUT_DELETING, _LONGEST = 3, 259
_scanned = set()


def _open(path, sharing):
    return _winapi.CreateFile(path, _winapi.GENERIC_READ, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)


def _files(path):
    inside = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    return [path] if os.path.isfile(path) else list(inside)


def _scan(path):
    if "TEST_SCANNER" in os.environ and path not in _scanned and "include" not in path:
        _scanned.add(path)
        for file in _files(path)[:1]:
            handle = _open(file, _SHARE_ALL_BUT_DELETING)
            threading.Timer(0.03, _winapi.CloseHandle, [handle]).start()


def _refuse(event, arguments):
    if event not in ("open", "os.mkdir", "os.rename", "os.remove", "os.link", "os.symlink"):
        return
    named = arguments[: 2 if event in ("os.rename", "os.link") else 1]
    paths = [os.path.abspath(os.fsdecode(path)) for path in named if not isinstance(path, int)]
    if event == "os.symlink":
        raise OSError(None, "A required privilege is not held by the client", None, 1314)
    if any(len(path) > _LONGEST for path in paths):
        raise OSError(None, "The system cannot find the path specified", paths[0], 3)
    if event in ("os.rename", "os.remove") and not paths[0].endswith(("lock", ".pyc")):
        if "__pycache__" not in paths[0]:
            _scan(paths[-1] if os.path.isfile(paths[-1]) else paths[0])
        for file in _files(paths[0]) if os.path.isdir(paths[0]) else ():
            try:
                _winapi.CloseHandle(_open(file, 0))
            except PermissionError:
                raise OSError(None, "Access is denied", paths[0], 5) from None


sys.addaudithook(_refuse)
main()

"""A job object: processes that end together, and with us."""

import ctypes
import subprocess

from gpu_env.system.windows import api

_EXTENDED_LIMITS, _FLAGS_AT, _LIMITS_WORDS = 9, 4, 36
_MAY_LEAVE, _CHILDREN_LEAVE, _ENDS_WITH_US = 0x800, 0x1000, 0x2000
_MAY_JOIN = 0x101  # PROCESS_SET_QUOTA and PROCESS_TERMINATE


class Job:
    def __init__(self, process: subprocess.Popen[bytes], *, with_children: bool) -> None:
        self._handle = api.call("CreateJobObjectW", None, None)
        limits = (ctypes.c_uint32 * _LIMITS_WORDS)()
        limits[_FLAGS_AT] = _ENDS_WITH_US | (_MAY_LEAVE if with_children else _CHILDREN_LEAVE)
        size = ctypes.sizeof(limits)
        api.call("SetInformationJobObject", self._handle, _EXTENDED_LIMITS, limits, size)
        member = api.call("OpenProcess", _MAY_JOIN, False, process.pid)
        api.call("AssignProcessToJobObject", self._handle, member)  # It may have ended already.
        api.call("CloseHandle", member)

    def end(self) -> None:
        api.call("TerminateJobObject", self._handle, 1)
        api.call("CloseHandle", self._handle)

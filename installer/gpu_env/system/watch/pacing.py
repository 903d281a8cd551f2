"""Keeping a watcher within a share of a core."""

import time

_SHARE_OF_A_CORE = 0.01


class Allowance:
    def __init__(self, saved_seconds: float) -> None:
        """That much of this thread's processor time may be spent at once."""
        self._most = self._saved = saved_seconds
        self._last, self._used = time.monotonic(), time.thread_time()

    def rest(self) -> float:
        """How long to pause, for the work since the last call."""
        now, used = time.monotonic(), time.thread_time()
        earned = (now - self._last) * _SHARE_OF_A_CORE
        self._saved = min(self._saved + earned, self._most) - (used - self._used)
        self._last, self._used = now, used
        return max(-self._saved / _SHARE_OF_A_CORE, 0)

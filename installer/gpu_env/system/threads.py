"""Threads that make work faster, and that we do without where a limit leaves no room for them."""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import ParamSpec, TypeVar

from gpu_env.system import limits
from gpu_env.system.native import hardware

_P = ParamSpec("_P")
_T = TypeVar("_T")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_STACK = 8 << 20
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class Pool(ThreadPoolExecutor):
    """Where it gets no thread, `submit` does the work. So a job must not wait for a later one."""

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        future: Future[_T] = Future()
        claim = threading.Lock()  # A job stays in the queue although its thread did not start.

        def run() -> None:
            if claim.acquire(blocking=False):
                settle(future, functools.partial(fn, *args, **kwargs))

        if limits.tight():
            run()
            return future
        _economise()
        try:
            super().submit(run).add_done_callback(lambda _: future.cancel())
        except RuntimeError:
            run()
        return future


def settle(future: Future[_T], work: Callable[[], _T]) -> None:
    """Give the future the work's result, or its error."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
            if not isinstance(error, Exception):
                raise


def import_meanwhile(module: str) -> None:
    """Whatever goes wrong shows later, when the module is imported for use."""

    def load() -> None:
        with suppress(Exception):
            importlib.import_module(module)

    if not limits.tight():
        start(load, daemon=False)


def start(work: Callable[[], object], *, daemon: bool = True) -> bool:
    """Start a thread, unless the system refuses."""
    _economise()
    try:
        threading.Thread(target=work, daemon=daemon).start()
    except RuntimeError:
        return False
    return True


def share_heap() -> None:
    """For threads that hand each other megabytes. Each would keep a heap of its own."""
    settings = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 4 << 20, _M_TRIM_THRESHOLD: 64 << 20}
    for option, value in settings.items():
        hardware.tune_heap(option, value)


@functools.cache
def _economise() -> None:
    """For each thread, glibc reserves a heap of 64 MB and a stack as large as `ulimit -s`."""
    if any(limit.option != "-u" for limit in limits.in_force()):
        hardware.tune_heap(_M_ARENA_MAX, 1)
        threading.stack_size(_STACK)


@contextmanager
def frugal_numpy() -> Iterator[None]:
    """NumPy's import starts a thread for each core, and raises SIGINT where one is refused."""
    before = os.environ.get(_BLAS_THREADS)
    if limits.in_force():
        os.environ[_BLAS_THREADS] = "1"
    try:
        yield
    finally:
        os.environ.pop(_BLAS_THREADS, None)
        if before is not None:
            os.environ[_BLAS_THREADS] = before

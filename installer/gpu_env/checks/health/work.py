"""The work that is timed on one GPU, and the test of its memory. This runs in a child."""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from gpu_env.checks.compare import WrongResult
from gpu_env.checks.cuda.api import cublas
from gpu_env.checks.cuda.api.binding import CallError, scalar
from gpu_env.checks.cuda.bench import CudaBench, DeviceArray

MIB = 2**20
_COPY, _TRANSFER, _CHUNK = 1024 * MIB, 256 * MIB, 1024 * MIB
_ORDER, _TILE_ROWS = 8192, 256
_ROUNDS, _ROUND_SECONDS, _MOST_SECONDS = 4, 0.08, 1.0
_PATTERNS = (0, 0xFFFFFFFF, 0x55555555, 0xAAAAAAAA)
_THREADS = 1024
_TOLERANCE = 1e-3


def bandwidth(bench: CudaBench, meanwhile: Callable[[], None]) -> float:
    """Bytes read and written each second, by a copy within the GPU."""
    size = min(_COPY, bench.context.free_memory() // 4 // MIB * MIB)
    copy = bench.context.driver.cuMemcpyDtoD_v2
    with _allocated(bench, size) as source, _allocated(bench, size) as target:
        return 2 * size / _seconds(bench, lambda: copy(target, source, size), meanwhile)


def link(bench: CudaBench, meanwhile: Callable[[], None]) -> float:
    """Bytes a second, from pinned memory of the host."""
    driver = bench.context.driver
    pinned = driver.create("cuMemAllocHost_v2", _TRANSFER)
    with _allocated(bench, _TRANSFER) as target:
        send = driver.cuMemcpyHtoDAsync_v2
        return _TRANSFER / _seconds(bench, lambda: send(target, pinned, _TRANSFER, None), meanwhile)


def product(bench: CudaBench, meanwhile: Callable[[], None]) -> float:
    """Operations a second, in FP32. It squares a matrix whose rows repeat, and checks one row."""
    driver, library = bench.context.driver, bench.library(cublas.API)
    handle, n = library.create("cublasCreate_v2"), _ORDER
    tile = np.random.default_rng(0).standard_normal((_TILE_ROWS, n), np.float32)
    with _allocated(bench, 4 * n * n) as matrix, _allocated(bench, 4 * n * n) as square:
        for offset in range(0, 4 * n * n, tile.nbytes):
            driver.cuMemcpyHtoD_v2(matrix + offset, tile.ctypes, tile.nbytes)
        arguments = (n, n, n, scalar(1), matrix, n, matrix, n, scalar(0), square, n)
        plain = cublas.CUBLAS_OP_N
        multiply = library.cublasSgemm_v2
        seconds = _seconds(bench, lambda: multiply(handle, plain, plain, *arguments), meanwhile)
        last = DeviceArray(driver, square + 4 * n * (n - 1), (n,), tile.dtype).read()
    right = tile[-1].reshape(-1, _TILE_ROWS).sum(axis=0, dtype=np.float64) @ tile
    if not np.abs(last - right).max() <= _TOLERANCE * np.abs(right).max():
        raise WrongResult("a large matrix product differs from NumPy's")
    return 2 * n**3 / seconds


def memory(bench: CudaBench, size: int) -> tuple[int, int]:
    """The bytes that were tested, which may be fewer, and the words that were read back wrong."""
    driver = bench.context.driver
    module = driver.create(
        "cuModuleLoadData", Path(__file__).with_name("patterns.ptx").read_bytes()
    )
    wrong = bench.upload(np.zeros(1, np.uint64))

    def launch(name: bytes, count: int, *numbers: int) -> None:
        values = [ctypes.c_uint64(number) for number in numbers]
        parameters = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        function, blocks = (
            driver.create("cuModuleGetFunction", module, name),
            count // 4 // _THREADS,
        )
        driver.cuLaunchKernel(function, blocks, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)

    with ExitStack() as stack:
        size -= size % MIB
        counts = [min(_CHUNK, size - start) for start in range(0, size, _CHUNK)]
        chunks = {stack.enter_context(_allocated(bench, counts[0])): counts[0]}
        with suppress(CallError):
            for count in counts[1:]:
                chunks[stack.enter_context(_allocated(bench, count))] = count
        for pattern in _PATTERNS:
            # All is written before any is read, so that no cache answers.
            for number, (address, count) in enumerate(chunks.items()):
                launch(b"write", count, address, pattern ^ number)
            for number, (address, count) in enumerate(chunks.items()):
                launch(b"count_wrong", count, address, pattern ^ number, wrong.address)
        return sum(chunks.values()), int(wrong.read()[0])


@contextmanager
def _allocated(bench: CudaBench, size: int) -> Iterator[int]:
    address = bench.scratch(size).value or 0
    try:
        yield address
    finally:
        with suppress(CallError):  # After a fault, every call fails.
            bench.context.driver.cuMemFree_v2(address)


def _seconds(bench: CudaBench, start: Callable[[], None], meanwhile: Callable[[], None]) -> float:
    """For one piece of work, in the best of a few rounds. `meanwhile` is called under load."""
    wait = bench.context.driver.cuCtxSynchronize

    def timed(count: int, beside: Callable[[], None] = lambda: None) -> float:
        began = time.perf_counter()
        for _ in range(count):
            start()
        beside()
        wait()
        return (time.perf_counter() - began) / count

    timed(1)  # Kernels load at their first use.
    times = [timed(1)]
    count = int(_ROUND_SECONDS / times[0]) + 1
    deadline = time.monotonic() + _MOST_SECONDS
    while len(times) <= _ROUNDS and time.monotonic() < deadline:
        times.append(timed(count))
    timed(count, meanwhile)
    return min(times)

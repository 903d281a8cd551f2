"""Copies between GPUs, and an all-reduce over them. Each runs in a child, given their numbers."""

import ctypes
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpu_env.checks.compare import WrongResult
from gpu_env.checks.cuda.api import driver, nccl
from gpu_env.checks.cuda.api.binding import CallError
from gpu_env.checks.cuda.bench import CudaBench
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.health import NCCL, PEERS
from gpu_env.model.finding import Finding
from gpu_env.model.steps import tell_the_admin
from gpu_env.model.wording import counted

_WORDS = 2**20
FIX = tell_the_admin("check the links between the GPUs, the fabric manager, ACS and the IOMMU")


@dataclass(frozen=True)
class Job:
    id: str
    libraries: PrefixLibraries
    gpus: Sequence[int]


def check(job: Job) -> Iterator[Finding]:
    try:
        library = driver.start_driver()
        benches = [CudaBench(driver.open_gpu(library, n), job.libraries, None) for n in job.gpus]
        yield Finding(job.id, "pass", _CHECKS[job.id](benches), device_type="gpu")
    except (CallError, WrongResult) as error:
        yield Finding(job.id, "fail", str(error), FIX)


def _values(rank: int) -> np.ndarray:
    """Small whole numbers, whose sums are exact."""
    return np.random.default_rng(rank).integers(1, 1000, _WORDS).astype(np.float32)


def _peers(benches: Sequence[CudaBench]) -> str:
    direct = 0
    pairs = list(itertools.permutations(benches, 2))
    for number, (sender, receiver) in enumerate(pairs):
        library, values = sender.context.driver, _values(number)
        receiver.context.enter()
        target = receiver.blank(_WORDS)
        sender.context.enter()
        source, can = sender.upload(values), ctypes.c_int()
        library.cuDeviceCanAccessPeer(ctypes.byref(can), sender.context.gpu, receiver.context.gpu)
        if can.value:
            library.cuCtxEnablePeerAccess(receiver.context.handle, 0)
            direct += 1
        ends = (target.address, receiver.context.handle, source.address, sender.context.handle)
        library.cuMemcpyPeer(*ends, values.nbytes)
        library.cuCtxSynchronize()
        receiver.context.enter()
        if not np.array_equal(target.read(), values):
            gpus = f"GPU {sender.context.gpu} to GPU {receiver.context.gpu}"
            raise WrongResult(f"a copy from {gpus} arrived changed")
    return f"{len(pairs)} copies between the GPUs arrived whole, {direct} of them directly"


def _all_reduce(benches: Sequence[CudaBench]) -> str:
    library, ranks = benches[0].library(nccl.API), len(benches)
    communicators = (ctypes.c_void_p * ranks)()
    gpus = (ctypes.c_int * ranks)(*(bench.context.gpu for bench in benches))
    library.ncclCommInitAll(communicators, ranks, gpus)
    buffers = []
    for rank, bench in enumerate(benches):
        bench.context.enter()
        buffers.append((bench.upload(_values(rank)), bench.blank(_WORDS)))
    library.ncclGroupStart()
    for (source, total), communicator in zip(buffers, communicators, strict=True):
        library.ncclAllReduce(source, total, _WORDS, nccl.FLOAT, nccl.SUM, communicator, None)
    library.ncclGroupEnd()
    right = sum(map(_values, range(ranks)))
    for bench, (_, total) in zip(benches, buffers, strict=True):
        bench.context.enter()
        if not np.array_equal(total.read(), right):
            raise WrongResult(f"an all-reduce gave GPU {bench.context.gpu} the wrong sums")
    return f"an NCCL all-reduce over {counted(ranks, 'GPU')} gives the right sums"


_CHECKS: dict[str, Callable[[Sequence[CudaBench]], str]] = {PEERS: _peers, NCCL: _all_reduce}

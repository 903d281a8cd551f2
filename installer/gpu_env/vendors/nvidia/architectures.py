"""NVIDIA's compute capabilities: which run what, and what people call them."""

import functools
from collections.abc import Collection, Iterable
from itertools import groupby

from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed

_GENERATIONS = {
    "Kepler (K40, K80)": ("3.5", "3.7"),
    "Maxwell (M40, GTX 900 series)": ("5.0", "5.2", "5.3"),
    "Pascal (P100, GTX 10 series)": ("6.0", "6.1", "6.2"),
    "Volta (V100)": ("7.0", "7.2"),
    "Turing (T4, RTX 20 series)": ("7.5",),
    "Ampere (A100, RTX 30 series)": ("8.0", "8.6", "8.7", "8.8"),
    "Ada (L40, RTX 40 series)": ("8.9",),
    "Hopper (H100, H200)": ("9.0",),
    "Blackwell (B200, RTX 50 series)": ("10.0", "10.1", "10.3", "11.0", "12.0", "12.1"),
}
KNOWN = frozenset({arch for archs in _GENERATIONS.values() for arch in archs} | {"10.7"})

TURING = (7, 5)
FIRST_CUDNN_WITHOUT_VOLTA = (9, 11)
"""From this release on, cuDNN runs on nothing older than Turing."""
# From each compute capability on, the oldest major that has code for it. The newest comes first.
FIRST_CUDA_OF_GPU = (((10, 0), 12), ((8, 0), 11))
FIRST_CUDNN_OF_GPU = (((10, 0), 9), ((8, 0), 8))


def first_major(table: Iterable[tuple[tuple[int, int], int]], arch: tuple[int, ...]) -> int:
    """By one of the tables above. It is 0 where every major has code for this GPU."""
    return next((first for since, first in table if arch >= since), 0)


def in_order(archs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(archs, key=numbers))


@functools.cache
def served_by(compiled: tuple[str, ...]) -> tuple[str, ...]:
    """What code compiled for these runs on: a cubin also serves the later minors of its major."""
    return in_order(arch for arch in KNOWN.union(compiled) if _at_or_below(compiled, arch))


def cubin_serves(target: str, arch: str) -> bool:
    """`target` may end in `a`, for that GPU alone, or in `f`, for its family."""
    if target.endswith("a"):
        return target[:-1] == arch
    return bool(_at_or_below([target.removesuffix("f")], arch))


def ptx_serves(target: str, arch: str) -> bool:
    return cubin_serves(target, arch) if target[-1] in "af" else numbers(target) <= numbers(arch)


def includes(archs: Collection[str], arch: str) -> bool:
    """A capability that we have not heard of counts as the one before it in its major."""
    if arch in archs or arch in KNOWN:
        return arch in archs
    return max(_at_or_below(KNOWN.union(archs), arch), key=numbers, default=None) in archs


def _at_or_below(archs: Iterable[str], arch: str) -> list[str]:
    return [a for a in archs if major(a) == major(arch) and numbers(a) <= numbers(arch)]


def spans(archs: Collection[str]) -> str:
    """Shorten a list: "5.0 to 10.1 and 12.0"."""
    every = in_order(KNOWN.union(archs))
    runs = [list(run) for wanted, run in groupby(every, archs.__contains__) if wanted]
    return listed(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def generations(archs: Collection[str]) -> str:
    """Name these GPUs as their owners do, or by number where they are no whole generation."""
    whole = {name: own for name, own in _GENERATIONS.items() if set(own) <= set(archs)}
    rest = set(archs).difference(*whole.values())
    return listed([*whole, *([f"compute capability {spans(rest)}"] if rest else [])])

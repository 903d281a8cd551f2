"""Which PTX each release of CUDA reads."""

from gpu_env.model.versions import numbers

# The newest PTX of each CUDA release, from the history in NVIDIA's "PTX ISA".
_PTX = {
    "12.0": "8.0",
    "12.4": "8.4",
    "12.5": "8.5",
    "12.7": "8.6",
    "12.8": "8.7",
    "12.9": "8.8",
    "13.0": "9.0",
    "13.1": "9.1",
    "13.2": "9.2",
}


def cuda_for_ptx(version: str) -> str | None:
    """The oldest release that we know to read this PTX. None for PTX from before the table."""
    ptx_major, ptx_minor = numbers(version)
    if ptx_major >= 9:
        return f"{ptx_major + 4}.{ptx_minor}"
    if (ptx_major, ptx_minor) <= (8, 5):
        return f"{ptx_major + 4}.{ptx_minor}" if ptx_major >= 7 else None
    return next((cuda for cuda, ptx in _PTX.items() if numbers(ptx) >= numbers(version)), None)


def newest_ptx(cuda: str) -> str | None:
    reached = [release for release in _PTX if numbers(release) <= numbers(cuda)]
    return _PTX[max(reached, key=numbers)] if reached else None

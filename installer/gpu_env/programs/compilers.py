"""Python packages that compile kernels as they run, and what they read from a toolkit."""

from dataclasses import dataclass

PIECES = {
    "libdevice": "nvvm/libdevice/libdevice*.bc",
    "ptxas": "bin/ptxas*",
    "headers": "include/cuda_fp16.h",
}
"""Where each lies in a toolkit's folder, or in the folder of one of NVIDIA's wheels."""


@dataclass(frozen=True)
class Compiler:
    title: str
    packages: tuple[str, ...]
    pieces: tuple[str, ...]
    variables: tuple[str, ...]
    """Those that name the toolkit for it, in its order."""


COMPILERS = (
    Compiler(
        "XLA",
        ("jax_plugins", "tensorflow"),
        ("libdevice", "ptxas"),
        ("XLA_FLAGS", "CUDA_ROOT", "CUDA_DIR"),
    ),
    Compiler("Numba", ("numba_cuda", "numba"), ("libdevice",), ("CUDA_HOME", "CUDA_PATH")),
    Compiler("CuPy", ("cupy",), ("headers",), ("CUDA_PATH",)),
)


def compilers_among(packages: frozenset[str]) -> list[Compiler]:
    return [compiler for compiler in COMPILERS if not packages.isdisjoint(compiler.packages)]

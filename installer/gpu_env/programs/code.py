"""The GPU code that a program brings: its kernels, and a runtime of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpu_env.model.binary import GpuCode
from gpu_env.model.program import Framework
from gpu_env.programs.fatbins import Kernels
from gpu_env.programs.files import Files
from gpu_env.programs.packages.table import is_plug_in, packages
from gpu_env.vendors.nvidia.ptx import cuda_for_ptx

_WRAPPERS = ("cuda", "nvidia", "nvmath")


def code_in(
    files: Files, modules: Mapping[str, str | None], root: str, frameworks: Sequence[Framework]
) -> Iterator[GpuCode]:
    """`modules` gives each of the program's own ELF files its top-level package, if it has one.

    The file with the most kernels speaks for its package, since small ones often serve one GPU.
    """
    groups: dict[str | None, dict[str, Kernels]] = defaultdict(dict)
    for path, module in modules.items():
        if module not in _WRAPPERS and not is_plug_in(path) and (found := files.kernels(path)):
            groups[module][path] = found
    owners = {
        module: framework
        for framework in frameworks
        for module in packages()[framework.name].modules
    }
    for module, kernels in groups.items():
        largest = max(kernels, key=lambda path: kernels[path].size)
        owner = owners.get(module or "")
        for path in dict.fromkeys([largest, *([root] if root in kernels else [])]):
            found = kernels[path]
            cuda = (owner and owner.cuda) or files.static_runtime(path)
            ptx_cuda = found.ptx_version and cuda_for_ptx(found.ptx_version)
            row = packages()[owner.name] if owner else None
            yield GpuCode(
                str(owner.distribution) if owner else path,
                cuda,
                found.cubins,
                found.ptx,
                ptx_cuda,
                certain=bool(owner) or module is None or root in modules,
                built_with=None if row and row.any_minor else _release(cuda) or ptx_cuda,
                modules=tuple(row.modules) if row else (module or "",),
            )
    has_no_kernels = root in modules and not any(root in kernels for kernels in groups.values())
    if has_no_kernels and (cuda := files.static_runtime(root)):
        yield GpuCode(root, cuda, built_with=cuda, modules=(modules[root] or "",))
    read = {owners[module].name for module in groups if module in owners}
    yield from (
        code_of(framework)
        for framework in frameworks
        if framework.name not in read and framework.cuda
    )


def code_of(framework: Framework) -> GpuCode:
    """By the table, for a package whose files are not here or do not tell."""
    row, cuda = packages()[framework.name], framework.cuda
    return GpuCode(
        str(framework.distribution),
        cuda,
        framework.archs,
        built_with=None if row.any_minor else _release(cuda),
        modules=tuple(row.modules),
    )


def _release(cuda: str | None) -> str | None:
    """None for a major alone."""
    return cuda if cuda and "." in cuda else None

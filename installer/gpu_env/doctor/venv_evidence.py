"""Reading a venv closely: who owns its files, and whether its extensions fit its PyTorch."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from glob import glob
from itertools import combinations

from gpu_env.doctor.diagnoses.evidence import Clash, Misfit
from gpu_env.model.program import Distribution, Program
from gpu_env.programs import python
from gpu_env.programs.files import Files
from gpu_env.programs.packages.facts import labelled_cuda
from gpu_env.programs.packages.table import TORCH_LIBRARY, package_named, packages

_TORCH_SYMBOL = re.compile(r"_Z[A-Z]{1,4}(3c10|2at|5torch|6caffe2)\d|(aoti_)?torch_")
_TOP_MODULE = re.compile(r"^\w+/__init__\.py$")
_BINARY = re.compile(r"\.so(\.|$)|\.(dll|pyd)$")


def clashes(program: Program) -> Iterator[Clash]:
    """Among NVIDIA's wheels and the builds of known packages. A size tells whose a file is."""
    concerned = _concerned(program)
    sizes = {distribution.folder: _binaries(distribution) for distribution in concerned}
    for first, second in combinations(concerned, 2):
        ours, theirs = sizes[first.folder], sizes[second.folder]
        shared = sorted(
            path for path in ours.keys() & theirs.keys() if _differ(ours[path], theirs[path])
        )
        if shared:
            site_dir = os.path.dirname(first.folder)
            whole = [
                distribution
                for distribution in (first, second)
                if all(
                    _size(f"{site_dir}/{path}") == sizes[distribution.folder][path][1]
                    for path in shared
                )
            ]
            yield Clash(shared[0], (first, second), whole[0] if len(whole) == 1 else None)


def losses(program: Program) -> Iterator[tuple[Distribution, str]]:
    """Only what a package cannot start without, since images are slimmed of other files."""
    for owner in _concerned(program):
        site_dir, is_nvidias = os.path.dirname(owner.folder), owner.name.startswith("nvidia-")
        paths = [row[0] for row in python.record_rows(owner.folder)]
        vital = list(filter((_BINARY if is_nvidias else _TOP_MODULE).search, paths))
        if vital and not any(os.path.lexists(f"{site_dir}/{path}") for path in vital):
            yield owner, vital[0]


def _concerned(program: Program) -> list[Distribution]:
    return [
        distribution
        for distribution in program.distributions
        if distribution.folder
        and (distribution.name.startswith("nvidia-") or package_named(distribution.name))
    ]


def _binaries(distribution: Distribution) -> dict[str, tuple[str, str]]:
    """The digest and the size of each, as RECORD has them."""
    rows = (row for row in python.record_rows(distribution.folder) if len(row) == 3)
    return {path: (digest, size) for path, digest, size in rows if _BINARY.search(path)}


def _differ(first: tuple[str, str], second: tuple[str, str]) -> bool:
    return first != second or not first[0]


def _size(path: str) -> str | None:
    return str(os.path.getsize(path)) if os.path.isfile(path) else None


def companion_cudas(program: Program) -> dict[str, str]:
    """PyPI allows no label in a version, so only a file of the package has it."""
    found = {}
    for own in program.distributions:
        if own.folder and own.name in packages()["torch"].companions:
            stated = python.head(f"{os.path.dirname(own.folder)}/{own.name}/version.py")
            if cuda := labelled_cuda(stated):
                found[own.name] = cuda
    return found


def misfits(program: Program, files: Files) -> Iterator[Misfit]:
    """The first of each package. Python loads PyTorch before them, so no path need lead to it."""
    folders = [
        folder for site_dir in program.site_dirs if os.path.isdir(folder := f"{site_dir}/torch/lib")
    ]
    if not folders:
        return
    own = {name: f"{folders[0]}/{name}" for name in glob("*", root_dir=folders[0])}

    @functools.cache
    def defined() -> frozenset[str]:
        return frozenset().union(
            *(files.symbols(own[n], True) for n in own if TORCH_LIBRARY.match(n))
        )

    verdicts: dict[str | None, dict[str, str | None]] = defaultdict(dict)
    for load in program.loads:
        package = python.package_of(load.root, program.site_dirs)
        asked = [link for link in load.links if TORCH_LIBRARY.fullmatch(link.name)]
        for path in {
            link.requester: None for link in asked if package not in ("torch", "functorch")
        }:
            if path.startswith(f"{os.path.dirname(folders[0])}/"):
                continue
            lacks = [
                k.name for k in asked if k.requester == path and not (k.found or k.name in own)
            ]
            wanted = set(filter(_TORCH_SYMBOL.match, files.symbols(path, False)))
            if wanted := wanted and wanted - defined():
                others = {link.found.path for link in load.links if link.found} | {load.root}
                lacks += sorted(
                    wanted.difference(*(files.symbols(other, True) for other in others))
                )
            verdicts[package][path] = next(iter(lacks), None)
    for package, found in verdicts.items():
        if unfit := [(path, lacks) for path, lacks in found.items() if lacks]:
            yield Misfit(*unfit[0], package, is_all=len(unfit) == len(found))

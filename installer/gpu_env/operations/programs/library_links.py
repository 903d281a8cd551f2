"""A folder of links that leads every name of a library to one file.

The loader maps a file once, however many names lead to it. Where a bundle brings a library under
a hashed name, its RPATH beats any environment, so the other names must lead to that copy.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpu_env.activation.own_folders import may_be_own
from gpu_env.catalog.kinds import load_catalog
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.program import Program
from gpu_env.prefix.registry import home
from gpu_env.prefix.startup._gpu_env.links import folder_of_links
from gpu_env.prefix.startup._gpu_env.own import names_in, own_copies
from gpu_env.programs.usage import bundled_copy
from gpu_env.system.files import make_folders
from gpu_env.system.native import filing
from gpu_env.vendors.nvidia import sonames

_FINDER = "cuda-pathfinder"


def wanted_links(programs: Sequence[Program], prefix: str | None) -> dict[str, str]:
    links: dict[str, str] = {}
    if not filing.HAS_LINKS:
        return links
    for program in programs:
        every = [link for _, link in program.links() if "/" not in link.name]
        for name in dict.fromkeys(link.name for link in every):
            if not (library := sonames.parse(name)):
                continue
            if own := bundled_copy(program, name):
                links |= dict.fromkeys((name, library.plain), own)
            elif library.hashed and prefix and os.path.exists(f"{prefix}/lib/{library.plain}"):
                links.setdefault(name, f"{prefix}/lib/{library.plain}")
        if prefix and not program.site_dirs:
            links = _kept(program, prefix) | links
        # A library that is reached through a link looks for its neighbours beside the link.
        linked = set(links.values())
        for link in every:
            if link.found and link.requester in linked and link.rule in ("RPATH", "RUNPATH"):
                links.setdefault(link.name, link.found.path)
    if prefix and any(
        distribution.name == _FINDER for p in programs for distribution in p.distributions
    ):
        links = dict.fromkeys(_other_majors(programs, prefix), os.devnull) | links
    return links


def _kept(program: Program, prefix: str) -> dict[str, str]:
    """A bundle's own libraries and their parts, which ours would otherwise replace.

    A Python sees to that itself. R does not, nor does a program that a script starts.
    """
    folders = {
        link.found.folder: None
        for _, link in program.links()
        if link.found and link.rule in ("RPATH", "RUNPATH") and sonames.parse(link.name)
        if may_be_own(link.found.path)
    }
    if not (replaced := own_copies(prefix, list(folders))):
        return {}
    names = ((folder, name) for folder in folders for name in names_in(folder))
    return {name: f"{folder}/{name}" for folder, name in names if sonames.parse(name)} | replaced


def _other_majors(programs: Sequence[Program], prefix: str) -> set[str]:
    """cuda-pathfinder opens the newest major that the loader finds, whichever its caller needs.

    CuPy for CUDA 12 would so take a system's CUDA 13. A link to /dev/null ends that search.
    """
    ours = {found for name in os.listdir(f"{prefix}/lib") if (found := sonames.parse(name))}
    stems = {library.stem for library in ours}
    used = {library.plain for library in ours}
    used |= {copy.name for program in programs for copy in program.copies}
    wheels = (
        candidate.wheel for manifest in load_catalog().values() for candidate in manifest.candidates
    )
    known = filter(None, (sonames.parse(name) for wheel in wheels for name in wheel.libraries))
    return {library.plain for library in known if library.stem in stems and library.major} - used


def links_folder(links: dict[str, str]) -> str | None:
    """In the home, or where that is read-only, in a folder that only this user can change."""
    if not links:
        return None
    place = Path(home(), "exec")
    with suppress(OSError):
        make_folders(place)
    try:
        return folder_of_links(links, str(place))
    except OSError as error:
        raise GpuEnvError(
            "cannot make the folder of links that the program needs",
            cause=str(error),
            hint="set XDG_CACHE_HOME to a folder that only you can write to",
        ) from error

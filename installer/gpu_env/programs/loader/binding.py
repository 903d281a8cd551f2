"""What the loader would miss once it has found the files: symbol versions, and symbols."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpu_env.model.program import Dependency, Load, Program, Unresolved
from gpu_env.programs.elf import Elf, Versions
from gpu_env.programs.loader.search import Mapped, Search
from gpu_env.vendors.nvidia import sonames

_BEFORE_THE_STEM = r"(?:_ZN\d(?=cudnn)|_*)"
_NONE = Versions({}, frozenset())


def unresolved(program: Program, search: Search) -> Iterator[Unresolved]:
    checked: set[tuple[str, tuple[Dependency, ...]]] = set()
    for load in program.loads:
        asked: dict[str, list[Dependency]] = defaultdict(list)
        for link in load.links if not load.foreign else ():
            asked[link.requester] += [link] if link.how == "needed" else []
        for requester, links in asked.items():
            if (key := (requester, tuple(links))) not in checked:
                checked.add(key)
                found = [*_versions(requester, links, search)]
                yield from found or _symbols(requester, links, load, search)


def _versions(requester: str, links: Sequence[Dependency], search: Search) -> Iterator[Unresolved]:
    """glibc's own are a matter of the system. A library with no versions serves any."""
    files = search.files
    needed = (files.versions(requester) or _NONE).needed
    for link in links:
        wanted = {symbol for symbol in needed.get(link.name, ()) if not symbol.startswith("GLIBC_")}
        if not (wanted and link.found) or _is_explained(link):
            continue
        defined = (files.versions(link.found.path) or _NONE).defined
        if defined and not wanted <= defined:
            asker = Mapped("", Elf(search.system.machine), origin="")
            losers = (hit.path for hit in search.candidates(link.name, asker))
            better = (path for path in losers if wanted <= (files.versions(path) or _NONE).defined)
            copy = next(map(files.copy, better), None)
            yield Unresolved(max(wanted - defined), requester, link, copy)


def _symbols(
    requester: str, links: Sequence[Dependency], load: Load, search: Search
) -> Iterator[Unresolved]:
    """A library may count on its program for any symbol but those of its GPU libraries."""
    is_program = load.executable and requester == load.root
    gpu = {library.stem.lower(): k for k in links if (library := sonames.parse(k.name))}
    if not (gpu or is_program) or any(not k.found or _is_explained(k) for k in gpu.values()):
        return
    if any(k.how == "needed" and not k.found and is_program for k in load.links):
        return
    symbols = search.files.symbols
    starts = re.compile(f"(?i){_BEFORE_THE_STEM}({'|'.join(map(_start, gpu))})")
    wanted = set(filter(None if is_program else starts.match, symbols(requester, False)))
    # The libraries that it names are the likeliest, and spare us the reading of the others.
    paths = (link.found.path for link in (*gpu.values(), *links, *load.links) if link.found)
    for path in dict.fromkeys([*paths, load.root]):
        if not (wanted := wanted - symbols(path, True)):
            return
    # The driver's symbols are another node's business.
    for symbol in sorted(name for name in wanted if not re.match("cu[A-Z]|nvml", name))[:1]:
        yield Unresolved(symbol, requester, _owner(symbol, gpu))


def _owner(symbol: str, gpu: dict[str, Dependency]) -> Dependency | None:
    stems = [stem for stem in gpu if re.match(f"(?i){_BEFORE_THE_STEM}{_start(stem)}", symbol)]
    return gpu[max(stems, key=len)] if stems else None


def _start(stem: str) -> str:
    """How a library's symbols begin: the runtime's with `cuda`, and a part's as the whole's."""
    return re.sub(r"rt$|_.*", "", stem)


def _is_explained(link: Dependency) -> bool:
    """By a copy that lost and has the symbols, or by a link from one major to another."""
    found = link.found
    is_impostor = found and sonames.majors_differ(link.name, found.soname or found.real)
    return bool(is_impostor or (link.rival and link.rival.symbols))

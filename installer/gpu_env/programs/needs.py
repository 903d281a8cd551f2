"""The signs that a program uses a component, and whether several of them agree."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from gpu_env.model.program import Dependency, Need, Program
from gpu_env.model.wording import listed
from gpu_env.programs.packages.needs import framework_needs
from gpu_env.programs.packages.table import packages
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import TOOLS, component_of


def need_for(name: str, file: str, verb: str = "asks for") -> Need | None:
    if not (library := sonames.parse(name)):
        return None
    cudnn = library.major if library.component == "cudnn" else None
    source = f"{file} {verb} {name}"
    return Need(library.component, source, library.cuda_majors, cudnn, library.plain, file=file)


def of_links(links: Iterable[Dependency]) -> list[Need]:
    needs = (need_for(link.name, link.requester or "it") for link in links)
    return list(dict.fromkeys(filter(None, needs)))


def gpu_links(program: Program) -> list[Dependency]:
    """What NVIDIA's libraries ask for counts only where the program brings one without it."""
    brought = {copy.path for copy in program.copies}
    links = []
    for _, link in program.links():
        if not sonames.parse(link.name) or link.rule == "LD_PRELOAD":
            continue
        is_alone = link.requester in brought and not (link.found and link.found.path in brought)
        if is_alone or not sonames.parse(link.requester):
            links.append(link)
    return list(dict.fromkeys(links))


def folders_of(program: Program, modules: Sequence[str]) -> tuple[str, ...]:
    """How the paths in these top-level packages start. auditwheel makes the `.libs` folder."""
    ends = ("/", ".libs/")
    return tuple(
        f"{site_dir}/{m}{end}" for site_dir in program.site_dirs for m in modules for end in ends
    )


def of_table(program: Program, links: Sequence[Dependency], *, lacking: bool) -> Iterator[Need]:
    """The table yields to a package's own files. `lacking` leaves out what the program brings."""
    brought = Brought(program)
    has_torch = any(f.name == "torch" and f.on_gpu for f in program.frameworks)
    for framework in program.frameworks:
        row = packages()[framework.name]
        starts = folders_of(program, row.modules)
        firm = of_links(k for k in links if k.how == "needed" and k.requester.startswith(starts))
        needs = list(framework_needs(framework))
        if clash([*firm, *needs]) or (lacking and framework.brings_wheels):
            continue
        if lacking and firm and row.own_wheels == "always":
            # It opens nothing by a name of its own making, and may have the rest linked in.
            needs = [w for w in needs if w.component in {linked.component for linked in firm}]
        finds_own = has_torch or row.own_wheels or framework.distribution.loads_nvidia_wheels
        yield from (w for w in needs if not (lacking and finds_own and brought.serves(w)))


class Brought:
    """What a program has of NVIDIA's, indexed once for all its needs."""

    def __init__(self, program: Program) -> None:
        libraries = {sonames.parse(copy.name) for copy in program.copies}
        self._libraries = [library for library in libraries if library and not library.hashed]
        self._versions = {component_of(d.name): d.version for d in program.distributions}

    def serves(self, need: Need) -> bool:
        """Whether it has this component, for the right CUDA."""
        if need.component in TOOLS and need.component in self._versions:
            own = self._versions[need.component].partition(".")[0]
            return not need.cuda_majors or own in map(str, need.cuda_majors)
        for library in self._libraries:
            majors = set(library.cuda_majors)
            if (
                library.component == need.component
                and (not (majors and need.cuda_majors) or majors.intersection(need.cuda_majors))
                and need.cudnn_major in (None, library.major)
            ):
                return True
        return False


def agreeing(needs: Iterable[Need], firm: Sequence[Need] = ()) -> Iterator[Need]:
    """Those that clash neither with `firm` nor with an earlier one."""
    distinct = {(need.cuda_majors, need.cudnn_major): need for need in firm}
    for need in needs:
        if not clash([*distinct.values(), need]):
            distinct[need.cuda_majors, need.cudnn_major] = need
            yield need


def clash(needs: Sequence[Need]) -> str | None:
    for title, majors in (("CUDA", _cuda), ("cuDNN", _cudnn)):
        if _common(needs, majors) == set():
            telling = [need for need in needs if majors(need)]
            oldest = min(telling, key=lambda need: max(majors(need)))
            newest = max(telling, key=lambda need: min(majors(need)))
            return ", but ".join(
                f"{need.source} ({title} {listed(map(str, majors(need)), 'or')})"
                for need in (oldest, newest)
            )
    return None


def cuda_majors(needs: Sequence[Need]) -> set[int]:
    """Those that they all allow. Empty where none of them tells."""
    return _common(needs, _cuda) or set()


def _cuda(need: Need) -> tuple[int, ...]:
    return need.cuda_majors


def _cudnn(need: Need) -> tuple[int, ...]:
    return (need.cudnn_major,) if need.cudnn_major else ()


def _common(needs: Sequence[Need], majors: Callable[[Need], tuple[int, ...]]) -> set[int] | None:
    limits = [set(majors(need)) for need in needs if majors(need)]
    return set.intersection(*limits) if limits else None

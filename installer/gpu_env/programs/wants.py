"""The signs that a program uses a component, and whether several of them agree."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from gpu_env.model.program import Dependency, Program, Want
from gpu_env.model.wording import listed
from gpu_env.programs.packages.table import packages
from gpu_env.programs.packages.wants import framework_wants
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import TOOLS, component_of


def want_for(name: str, file: str, verb: str = "asks for") -> Want | None:
    if not (library := sonames.parse(name)):
        return None
    cudnn = library.major if library.component == "cudnn" else None
    source = f"{file} {verb} {name}"
    return Want(library.component, source, library.cuda_majors, cudnn, library.plain, file=file)


def of_links(links: Iterable[Dependency]) -> list[Want]:
    wants = (want_for(link.name, link.requester or "it") for link in links)
    return list(dict.fromkeys(filter(None, wants)))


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
    return tuple(f"{site}/{m}{end}" for site in program.sites for m in modules for end in ends)


def of_table(program: Program, links: Sequence[Dependency], *, lacking: bool) -> Iterator[Want]:
    """The table yields to a package's own files. `lacking` leaves out what the program brings."""
    brought = Brought(program)
    has_torch = any(f.name == "torch" and f.on_gpu for f in program.frameworks)
    for framework in program.frameworks:
        row = packages()[framework.name]
        starts = folders_of(program, row.modules)
        firm = of_links(k for k in links if k.how == "needed" and k.requester.startswith(starts))
        wants = list(framework_wants(framework))
        if clash([*firm, *wants]) or (lacking and framework.brings_wheels):
            continue
        if lacking and firm and row.own_wheels == "always":
            # It opens nothing by a name of its own making, and may have the rest linked in.
            wants = [w for w in wants if w.component in {linked.component for linked in firm}]
        finds_own = has_torch or row.own_wheels or framework.distribution.loads_nvidia_wheels
        yield from (w for w in wants if not (lacking and finds_own and brought.serves(w)))


class Brought:
    """What a program has of NVIDIA's, indexed once for all its wants."""

    def __init__(self, program: Program) -> None:
        libraries = {sonames.parse(copy.name) for copy in program.copies}
        self._libraries = [library for library in libraries if library and not library.hashed]
        self._versions = {component_of(d.name): d.version for d in program.distributions}

    def serves(self, want: Want) -> bool:
        """Whether it has this component, for the right CUDA."""
        if want.component in TOOLS and want.component in self._versions:
            own = self._versions[want.component].partition(".")[0]
            return not want.cuda_majors or own in map(str, want.cuda_majors)
        for library in self._libraries:
            majors = set(library.cuda_majors)
            if (
                library.component == want.component
                and (not (majors and want.cuda_majors) or majors.intersection(want.cuda_majors))
                and want.cudnn_major in (None, library.major)
            ):
                return True
        return False


def agreeing(wants: Iterable[Want], firm: Sequence[Want] = ()) -> Iterator[Want]:
    """Those that clash neither with `firm` nor with an earlier one."""
    distinct = {(want.cuda_majors, want.cudnn_major): want for want in firm}
    for want in wants:
        if not clash([*distinct.values(), want]):
            distinct[want.cuda_majors, want.cudnn_major] = want
            yield want


def clash(wants: Sequence[Want]) -> str | None:
    for title, majors in (("CUDA", _cuda), ("cuDNN", _cudnn)):
        if _common(wants, majors) == set():
            telling = [want for want in wants if majors(want)]
            oldest = min(telling, key=lambda want: max(majors(want)))
            newest = max(telling, key=lambda want: min(majors(want)))
            return ", but ".join(
                f"{want.source} ({title} {listed(map(str, majors(want)), 'or')})"
                for want in (oldest, newest)
            )
    return None


def cuda_majors(wants: Sequence[Want]) -> set[int]:
    """Those that they all allow. Empty where none of them tells."""
    return _common(wants, _cuda) or set()


def _cuda(want: Want) -> tuple[int, ...]:
    return want.cuda_majors


def _cudnn(want: Want) -> tuple[int, ...]:
    return (want.cudnn_major,) if want.cudnn_major else ()


def _common(wants: Sequence[Want], majors: Callable[[Want], tuple[int, ...]]) -> set[int] | None:
    limits = [set(majors(want)) for want in wants if majors(want)]
    return set.intersection(*limits) if limits else None

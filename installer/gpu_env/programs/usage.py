"""Which signs of a program to believe: what it lacks, and then what else it uses.

DT_NEEDED and the package table are believed first, then strings, then metadata. A weaker sign
cannot overrule a stronger one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpu_env.model.program import OWN_RULES, Dependency, Need, Program
from gpu_env.model.versions import major
from gpu_env.programs import needs as signs
from gpu_env.programs.compilers import compilers_among
from gpu_env.programs.metadata import allowed_majors
from gpu_env.programs.packages.table import is_plug_in, is_wrapper, package_named, packages
from gpu_env.vendors.nvidia import sonames

_ITS_OWN_WAY = ("its path", *OWN_RULES, "preload")


def needs_of(program: Program, *, whole: bool) -> list[Need]:
    """`whole` adds what it brings itself, and what only its plug-ins use."""
    links = signs.gpu_links(program)
    absent = [link for link in links if _matters(program, link) and not _is_met(program, link)]
    needs = signs.of_links(link for link in absent if link.how != "mentioned")
    needs += signs.of_table(program, links, lacking=True)
    firm = signs.of_links(link for link in links if link.how != "mentioned")
    # The packages of a venv may each bring another CUDA; the files of one program may not.
    believed = needs if program.site_dirs else [*needs, *signs.agreeing(firm, needs)]
    hints = sorted((w for w in program.hints if not is_wrapper(w.owner or "")), key=_freedom)
    weak = [*signs.of_links(absent), *_lacking(program, hints)]
    needs += signs.agreeing(weak, believed)
    needs = _of_one_major(program, needs, firm)
    needs += _tools(program, needs)
    if whole:
        rest = [*firm, *_bundled(program, links), *signs.of_links(links)]
        needs += signs.agreeing([*rest, *signs.of_table(program, links, lacking=False)], needs)
        needs += signs.agreeing(hints, needs)
        needs += signs.agreeing(_static(program), needs) if not signs.cuda_majors(needs) else []
        needs = needs or list(signs.agreeing(sorted(program.hints, key=_freedom)))
        compilers = compilers_among(program.packages) if needs else []
        needs += [Need("nvcc", f"{compiler.title} compiles kernels") for compiler in compilers]
    # Whichever sign asked for a component, every package's bounds on it hold.
    components = {need.component for need in needs}
    needs += signs.agreeing((w for w in hints if w.specifier and w.component in components), needs)
    return list(dict.fromkeys(needs))


def bundled_copy(program: Program, name: str) -> str | None:
    """A bundle's own file of this library, where either name is hashed. A venv is no bundle."""
    asked = sonames.parse(name)
    if program.site_dirs or not asked:
        return None
    loaded = [link.found for _, link in program.links() if link.found and link.rule in _ITS_OWN_WAY]
    for copy in (*loaded, *(copy for copy in program.copies if program.holds(copy.path))):
        own = sonames.parse(copy.name)
        if own and own.plain == asked.plain and (own.hashed or asked.hashed):
            return copy.path
    return None


def _matters(program: Program, link: Dependency) -> bool:
    if is_plug_in(link.requester):
        return False
    if link.how != "mentioned":
        return True
    # The table knows better than their strings what its packages open, and mostly for which CUDA.
    for framework in program.frameworks:
        row = packages()[framework.name]
        if link.requester.startswith(signs.folders_of(program, row.modules)):
            is_new = framework.on_gpu and not framework.cuda
            return bool(is_new) and sonames.component_of(link.name) in (*row.components, "cudnn")
    return not link.requester.startswith(signs.folders_of(program, ["cuda", "nvmath"]))


def _is_met(program: Program, link: Dependency) -> bool:
    if link.found and (link.rule in _ITS_OWN_WAY or program.holds(link.found.path)):
        return True
    return bundled_copy(program, link.name) is not None


def _lacking(program: Program, hints: Sequence[Need]) -> Iterator[Need]:
    """Of metadata and of ambiguous strings, only what is sure or what a known package says."""
    brought = signs.Brought(program)
    # A package may offer an extra for each major of CUDA, and uses only one of them.
    settled = {(hint.owner, hint.component) for hint in hints if brought.serves(hint)}
    for hint in hints if program.form != "requirements" else ():
        if hint.owner is None:
            is_lacking = not program.site_dirs
        elif hint.installed_by_pip or hint.project is None:
            is_lacking = hint.installed_by_pip
        else:
            is_lacking = (hint.owner, hint.component) not in settled and _is_used(program, hint)
        if is_lacking and not brought.serves(hint):
            yield hint


def _is_used(program: Program, extra: Need) -> bool:
    """The table knows which of its extras a package's build uses."""
    if not (package := package_named(extra.owner or "")):
        return True
    built = (f.cuda for f in program.frameworks if f.name == package.name and f.cuda)
    is_of_its_build = all(not extra.cuda_majors or major(c) in extra.cuda_majors for c in built)
    return is_of_its_build and extra.component in (*package.components, "cudnn")


def _of_one_major(program: Program, needs: list[Need], firm: Sequence[Need]) -> list[Need]:
    """A name such as libcudnn.so.9 leaves the major open, and what is linked beside it tells."""
    if signs.clash(needs) or len(signs.cuda_majors(needs)) == 1:
        return needs
    files = {need.file for need in needs}
    beside = (need for need in firm if not program.site_dirs or need.file in files)
    majors = tuple(sorted(signs.cuda_majors([*needs, *signs.agreeing(beside, needs)])))
    return [replace(need, cuda_majors=majors) for need in needs]


def _tools(program: Program, needs: Sequence[Need]) -> Iterator[Need]:
    """A package that lacks its libraries also lacks what it compiles with."""
    brought = signs.Brought(program)
    for package, majors in {w.package: w.cuda_majors for w in needs if w.package}.items():
        row = packages()[package]
        for tool in row.tools:
            if not brought.serves(need := Need(tool, f"{row.title} compiles kernels", majors)):
                yield need


def _bundled(program: Program, links: Sequence[Dependency]) -> Iterator[Need]:
    asked = {need.library for need in signs.of_links(links)}
    for copy in program.copies:
        library = sonames.parse(copy.name)
        if not (library and (library.hashed or not links)):
            continue
        need = signs.need_for(copy.name, program.path, "holds")
        if need and (program.holds(copy.path) or library.plain in asked):
            yield need


def _static(program: Program) -> Iterator[Need]:
    for code in program.code:
        if code.cuda and code.certain:
            yield Need("runtime", f"{code.source} holds the runtime", (major(code.cuda),))


def _freedom(need: Need) -> int:
    """A requirement that leaves a choice of majors yields to one that leaves none."""
    return len(allowed_majors(need.specifier)) if need.specifier else 1

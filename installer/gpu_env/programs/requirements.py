"""From programs to what an environment must hold for them. Every command starts here."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpu_env.model.binary import Symbol
from gpu_env.model.errors import InputError
from gpu_env.model.package_change import Interpreter, PackageChange
from gpu_env.model.program import Need, Program
from gpu_env.model.requirements import Bound, BuildsDoNotFit, Requirements
from gpu_env.model.steps import Steps, ours
from gpu_env.model.versions import leading_numbers, major
from gpu_env.model.wording import listed
from gpu_env.programs import needs as signs
from gpu_env.programs.metadata import TOOLKIT
from gpu_env.programs.packages.table import is_plug_in, packages
from gpu_env.programs.usage import needs_of
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import COMPONENTS, component_of

_APART = "give each an environment of its own: run `gpu-env install --for-binary PATH --name NAME`"


def requirements_of(programs: Sequence[Program], *, whole: bool = False) -> Requirements:
    """What they lack, which may be nothing. Raises NoFitError where no one CUDA serves them.

    `whole` adds what they bring, and raises InputError for a program that uses no CUDA.
    """
    by_program = [(program, needs_of(program, whole=whole)) for program in programs]
    for program, own in by_program:
        if whole and not own:
            raise _uses_nothing(program)
    needs = [need for _, own in by_program for need in own]
    about = Requirements(
        code=tuple(code for program in programs for code in program.code),
        swap=next(filter(None, map(_swap, programs)), None),
        notes=tuple(note for program in programs for note in program.notes),
        python=next(filter(None, (program.python for program in programs)), None),
    )
    if cause := signs.clash(needs):
        conflict = BuildsDoNotFit("no one kind gives all that is needed", cause=cause, hint=_APART)
        conflict.swap = about.swap
        raise conflict
    found = from_needs(needs, about)
    bounds = list(found.bounds)
    for program, own in by_program:
        bounds += _floors(program, own, signs.cuda_majors(needs))
        bounds += _ceilings(program, own, found.cuda_major)
    least = requirements_of(programs) if whole else None
    symbols = (symbol for program in programs for symbol in program.symbols)
    return replace(
        found,
        symbols=tuple(symbol for symbol in symbols if whole or _is_ours_to_give(symbol, found)),
        cuda_user=_cuda_user(programs, needs, found.cuda_major),
        bounds=tuple(dict.fromkeys(bounds)),
        aliases=dict(_aliases(programs, found.libraries)),
        least=least if least and least.components else None,
    )


def from_needs(needs: Sequence[Need], about: Requirements | None = None) -> Requirements:
    """`needs` must agree."""
    majors = signs.cuda_majors(needs)
    return replace(
        about or Requirements(),
        # Where a name is in two toolkits, the resolver picks among the kinds that hold it.
        cuda_major=min(majors) if len(majors) == 1 else None,
        cudnn_major=next((need.cudnn_major for need in needs if need.cudnn_major), None),
        components=frozenset(need.component for need in needs),
        libraries=frozenset(need.library for need in needs if need.library),
        bounds=tuple(dict.fromkeys(_bound(need) for need in needs if need.specifier)),
    )


def _cuda_user(programs: Sequence[Program], needs: Sequence[Need], cuda_major: int | None) -> str:
    """The framework, or else the package or file, that ties the programs to this major."""
    for program in programs:
        for framework in program.frameworks:
            if framework.cuda and major(framework.cuda) == cuda_major:
                return str(framework.distribution)
    for need in needs:
        name = need.owner or os.path.basename(need.file or "")
        if name and need.cuda_majors == (cuda_major,):
            return name
    return Requirements.cuda_user


def _swap(program: Program) -> PackageChange | None:
    names = tuple(framework.name for framework in program.frameworks if framework.on_gpu)
    return PackageChange("swap", names, Interpreter.of(program)) if names else None


def _bound(need: Need) -> Bound:
    component = None if need.project == TOOLKIT else need.component
    return Bound(component, str(need.specifier), need.source)


def _floors(program: Program, needs: Sequence[Need], majors: set[int]) -> Iterator[Bound]:
    """NVIDIA's libraries serve what was built with their release or an older one of its major."""
    files = {need.file for need in needs if need.file}
    modules = {m for need in needs if need.package for m in packages()[need.package].modules}
    for code in program.code if needs else ():
        own = signs.folders_of(program, code.modules)
        is_served = (
            not program.site_dirs
            or modules.intersection(code.modules)
            or any(file.startswith(own) for file in files)
        )
        if code.built_with and is_served and (not majors or major(code.built_with) in majors):
            majors = {major(code.built_with)}
            source = f"{code.source} is built with CUDA {code.built_with}"
            yield Bound(None, f">={code.built_with},=={major(code.built_with)}.*", source)


def _ceilings(program: Program, needs: Sequence[Need], cuda_major: int | None) -> Iterator[Bound]:
    """A program's own libraries win, so ours may not need a later release of them."""
    brought = signs.Brought(program)
    users = {
        used: need.component
        for need in needs
        for used in COMPONENTS[need.component].imports_from
        if not brought.serves(need)
    }
    for own in program.distributions:
        component, release = component_of(own.name), leading_numbers(own.version)[:2]
        if component not in users or len(release) < 2 or release[0] < 12:
            continue
        if cuda_major in (None, release[0]):
            source = f"our {users[component]} must load with the program's own {own}"
            yield Bound(component, f"<{release[0]}.{release[1] + 1}", source)


def _is_ours_to_give(symbol: Symbol, lacking: Requirements) -> bool:
    is_lacking = sonames.component_of(symbol.library) in lacking.components
    return is_lacking and not is_plug_in(symbol.importer)


def _aliases(programs: Sequence[Program], libraries: frozenset[str]) -> Iterable[tuple[str, str]]:
    names = {copy.name for program in programs for copy in program.copies}
    names |= {link.name for program in programs for _, link in program.links()}
    for name in sorted(names):
        library = sonames.parse(name)
        if library and library.hashed and library.plain in libraries and "/" not in name:
            yield name, library.plain


def _uses_nothing(program: Program) -> InputError:
    cause = "it uses no GPU, or leaves that to another file"
    hint: str | Steps = "name the library or the venv that does the GPU work, or choose with --kind"
    if program.frameworks and all(framework.on_gpu is False for framework in program.frameworks):
        builds = listed(str(framework.distribution) for framework in program.frameworks)
        cause = f"it has only the CPU's build of {builds}"
        hint = ours("advise", *(framework.name for framework in program.frameworks))
    return InputError(f"{program.path} names no library of CUDA or cuDNN", cause=cause, hint=hint)

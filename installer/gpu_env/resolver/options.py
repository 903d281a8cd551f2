"""Adding the options that choose to what a program requires."""

import difflib
import re
from collections.abc import Collection
from dataclasses import replace

from gpu_env.compat import COMPAT
from gpu_env.model.errors import InputError
from gpu_env.model.manifest import Catalog, Manifest
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Bound, Requirements
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.vendors.nvidia.components import CUDNN_MAJORS, usual_name

AUTO = "auto"
_RELEASE = re.compile(r"(?:cu|cuda)?[ /_-]?(1[0-9]|[1-9])[._-]?([0-9])?[0-9.]*")
_CUDNN_MAJOR = f"(?:{'|'.join(map(str, CUDNN_MAJORS))})"
_FORMS = {
    "--cudnn": _CUDNN_MAJOR + r"(\.[0-9]{1,3}){0,3}",
    "--cuda": r"[0-9]{1,2}(\.[0-9]{1,3}){0,2}",
}
# `smoke` cannot prove an environment without these two, and they are small.
_FOR_PROOF = ("runtime", "nvrtc")


def find_kind(catalog: Catalog, name: str) -> Manifest:
    kind = name.strip().lower()
    if kind in catalog:
        return catalog[kind]
    release = _RELEASE.fullmatch(kind)
    near = (
        _near_release(catalog, release[1], release[2]) if release else _near(kind, [*catalog, AUTO])
    )
    raise InputError(
        f"unknown kind {name!r}",
        cause=f"the kinds are {listed(catalog)}",
        hint=f"{near}`gpu-env kinds` shows which of them fit",
    )


def _near_release(catalog: Catalog, cuda_major: str, minor: str | None) -> str:
    """Only a kind of the same major can stand in: the last up to that minor, else the first."""
    kinds = {numbers(m.cuda): m.kind for m in reversed([*catalog.values()]) if m.cuda}
    same = sorted(release for release in kinds if release[0] == int(cuda_major))
    if not same:
        return f"no kind holds CUDA {cuda_major}; "
    before = [release for release in same if not minor or release[1] <= int(minor)]
    return f"did you mean {kinds[max(before, default=same[0])]}? "


def compiler_kind(catalog: Catalog, cuda: str) -> Manifest | None:
    """That of this release; else the last before it, which its runtime serves; else the next."""
    kinds = {
        numbers(manifest.cuda): manifest
        for manifest in catalog.values()
        if manifest.cuda and major(manifest.cuda) == major(cuda)
        if "compiler" in manifest.components
    }
    before = [release for release in kinds if release <= numbers(cuda)]
    return kinds[max(before, default=min(kinds))] if kinds else None


def with_options(catalog: Catalog, choice: Choice, program: Requirements) -> Requirements:
    """Raises InputError for an option that is wrong, or that contradicts the program."""
    named = None if choice.kind.strip().lower() == AUTO else find_kind(catalog, choice.kind)
    cudnn = _major_of("--cudnn", choice.cudnn, "cuDNN", program.cudnn_major)
    cuda = _major_of("--cuda", choice.cuda, "CUDA", program.cuda_major)
    bounds = list(program.bounds)
    if "." in str(choice.cudnn):
        bounds.append(Bound("cudnn", f">={choice.cudnn}", f"--cudnn asks for {choice.cudnn}"))
    if choice.cuda:
        release = ".".join(choice.cuda.split(".")[:2])
        bounds.append(Bound(None, f"=={release}.*", f"--cuda asks for {choice.cuda}"))
    added = {name.lower() for name in (*choice.only, *choice.extras)}
    components = sorted(added | program.components)
    for component in components:
        if not (named and component in named.components):
            _check_component(catalog, component)

    is_whole = _is_whole(choice, program)
    if cudnn and not (is_whole or choice.only or choice.is_from_settings):
        components.append("cudnn")
    if not (named or cuda) and added - {COMPAT}:
        bounds += _as_built(catalog, program, for_compiler="compiler" in added)
    cuda_major = program.cuda_major or (cuda if program.libraries else None)
    return replace(
        program,
        kind=named.kind if named else None,
        components=frozenset(components),
        with_default=is_whole,
        optional=_FOR_PROOF if program.components and not choice.only else (),
        cuda_major=cuda_major,
        cudnn_major=cudnn or program.cudnn_major,
        libraries=_in_some_wheel(catalog, program.libraries, cuda_major),
        bounds=tuple(bounds),
    )


def _is_whole(choice: Choice, program: Requirements) -> bool:
    """To name a CUDA asks for its default components, unless something tells which are wanted."""
    if choice.only or program.components:
        return False
    was_read = program.code or program.python
    if was_read and (choice.extras or choice.is_from_settings):
        return False
    is_named = choice.kind.strip().lower() != AUTO or choice.cuda or choice.cudnn
    return bool(program.with_default or is_named)


def _as_built(catalog: Catalog, program: Requirements, *, for_compiler: bool) -> list[Bound]:
    """What an option adds must go with the CUDA that a program brings, and first with PyTorch's.

    A compiler is of that very release, unless what the program lacks may need a later one.
    """
    if program.cuda_major and not for_compiler:
        return []
    for code in sorted(program.code, key=lambda code: "torch" not in code.modules):
        if code.certain and code.cuda and program.cuda_major in (None, major(code.cuda)):
            kind = compiler_kind(catalog, code.cuda) if for_compiler else None
            is_exact = kind and kind.cuda == code.cuda and not program.cuda_major
            versions = f"=={code.cuda}.*" if is_exact or "." not in code.cuda else f"=={code.cuda}"
            return [Bound(None, versions, f"{code.source} is built for CUDA {code.cuda}")]
    return []


def _major_of(option: str, given: int | str | None, title: str, needed: int | None) -> int | None:
    if given is None:
        return None
    if not re.fullmatch(_FORMS[option], str(given)):
        example = "8, 9 or 9.3" if option == "--cudnn" else "12 or 12.4"
        raise InputError(
            f"cannot use {option} {str(given)[:40]!r}",
            cause=f"it must be a version of {title}, such as {example}",
            hint="`gpu-env kinds` lists what there is",
        )
    if needed and major(str(given)) != needed:
        raise InputError(
            f"{option} {given} contradicts --for-binary",
            cause=f"the program needs {title} {needed}",
            hint=f"leave out {option}",
        )
    return major(str(given))


def _check_component(catalog: Catalog, component: str) -> None:
    known = {name for manifest in catalog.values() for name in manifest.components}
    if component not in known:
        near = _near(usual_name(component), known)
        raise InputError(
            f"unknown component {component!r}",
            cause=f"the components are {listed(sorted(known))}",
            hint=f"{near}separate several with commas: `--only runtime,nvrtc`",
        )


def _near(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"did you mean {close[0]}? " if close else ""


def _in_some_wheel(catalog: Catalog, names: frozenset[str], cuda: int | None) -> frozenset[str]:
    """The other names are the driver's, or links that we make."""
    held: set[str] = set()
    for manifest in catalog.values() if names else ():
        if manifest.cuda and cuda in (None, major(manifest.cuda)):
            held.update(*(candidate.wheel.libraries for candidate in manifest.candidates))
    return names & held

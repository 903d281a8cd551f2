"""A venv's packages that are the wrong build, or do not go together."""

import re
from collections.abc import Iterator

from gpu_env.doctor.diagnoses import environment_fixes, package_fixes
from gpu_env.doctor.diagnoses.evidence import Clash, Evidence
from gpu_env.model.finding import Finding, Status
from gpu_env.model.prefix_paths import is_inside
from gpu_env.model.program import Distribution, Framework, Program
from gpu_env.model.steps import say
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.programs import needs as signs
from gpu_env.programs.packages.needs import cpu_only
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.vendors.nvidia import sonames

_MISMATCH = "extension-mismatch"
REBUILD = "build the extension again for this very PyTorch, with `gpu-env exec -- pip install ...`"
_BUILD = re.compile(r"\+(cpu|cu\d\d|rocm)")
_CUDA_IN_NAME = re.compile(r"-cu(?:da)?(1\d)")
_OLD_STRING, _NEW_STRING = re.compile(r"(?<![a-z])Ss|(?<=[EK])Ss"), "__cxx11"


def cpu_builds(evidence: Evidence) -> Iterator[Finding]:
    """Beside a build for the GPU, one for the CPU may well be meant."""
    for program in evidence.programs:
        status: Status = (
            "warn" if any(framework.on_gpu for framework in program.frameworks) else "fail"
        )
        for framework in cpu_only(program):
            other = re.search(r"\+(rocm|xpu)", framework.distribution.version)
            if other and not evidence.host.gpus:
                continue
            build = f"is built for {other[1]}" if other else "has no CUDA"
            summary = (
                f"{framework.distribution} in {program.path} {build}, so it uses no NVIDIA GPU"
            )
            yield Finding(
                "build-cpu-only",
                status,
                summary,
                package_fixes.swap(evidence, program, framework.name),
            )


def shared_files(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        for clash in evidence.inside(program).clashes:
            wanted = _wanted(evidence, program, clash)
            summary = f"{listed(map(str, clash.owners))} both own {clash.path}"
            summary += f", and the files of {clash.winner.name} won" if clash.winner else ""
            status: Status = "warn" if clash.winner == wanted else "fail"
            names = [owner.name for owner in clash.owners]
            fix = package_fixes.change(
                evidence, program, "restore", [f"{wanted.name}=={wanted.version}"], gone=names
            )
            yield Finding("package-conflict", status, summary, fix)


def _wanted(evidence: Evidence, program: Program, clash: Clash) -> Distribution:
    """The GPU's build, that a framework requires, that the driver runs, of the newer CUDA."""
    required = {
        name for framework in program.frameworks for name in framework.distribution.requires
    }
    cuda = evidence.target.cuda

    def merit(owner: Distribution) -> tuple[bool, bool, bool, str]:
        row, named = package_named(owner.name), _CUDA_IN_NAME.search(owner.name)
        runs = not (cuda and named and int(named[1]) > major(cuda))
        return bool(row and owner.name in row.projects), owner.name in required, runs, owner.name

    return max(clash.owners, key=merit)


def lost_files(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        for owner, path in evidence.inside(program).losses:
            summary = (
                f"{owner} has lost {path}, as when another package that shared it is uninstalled"
            )
            line = f"{owner.name}=={owner.version}"
            fix = package_fixes.change(evidence, program, "restore", [line])
            yield Finding("package-damaged", "fail", summary, fix)


def unfit_extensions(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        torch = next(
            (
                framework.distribution
                for framework in program.frameworks
                if framework.name == "torch"
            ),
            None,
        )
        for misfit in evidence.inside(program).misfits:
            owners = (
                distribution
                for distribution in program.distributions
                if misfit.package in distribution.modules
            )
            name = next((owner.name for owner in owners), None)
            is_old = _OLD_STRING.search(misfit.lacks) and _NEW_STRING not in misfit.lacks
            built = "with the old C++ ABI" if is_old else "for another PyTorch or C++ ABI"
            summary = (
                f"{name or 'an extension'} was built {built}, and does not go with "
                f"{torch or 'this PyTorch'}: {misfit.path} needs {misfit.lacks}"
            )
            status: Status = "fail" if misfit.is_all else "warn"
            fix = package_fixes.for_this_torch(evidence, program, name) if name else say(REBUILD)
            yield Finding(_MISMATCH, status, summary, fix)


def unfit_companions(evidence: Evidence) -> Iterator[Finding]:
    """A package with compiled code that is for another version or build of PyTorch."""
    for program in evidence.programs:
        inside = evidence.inside(program)
        reported = {misfit.package for misfit in inside.misfits}
        for torch in (found for found in program.frameworks if found.name == "torch"):
            for other in program.distributions:
                cuda = inside.companion_cudas.get(other.name)
                summary = _unlike(other, cuda, torch)
                if not summary or other.modules & reported or not other.modules & program.packages:
                    continue
                pin = other.requires.get("torch")
                if other.name in packages()["torch"].companions:
                    fix = package_fixes.for_this_torch(evidence, program, other.name)
                elif pin and not pin.contains(torch.distribution.version, prereleases=True):
                    fix = package_fixes.change(evidence, program, "add", [f"torch{pin}"])
                else:
                    fix = package_fixes.swap(evidence, program, "torch")
                is_compiled = package_named(other.name) is not None
                yield Finding(_MISMATCH, "fail" if is_compiled else "warn", summary, fix)


def _unlike(other: Distribution, cuda: str | None, torch: Framework) -> str | None:
    own, pin = torch.distribution, other.requires.get("torch")
    if pin and any(clause.operator == "==" for clause in pin):
        if not pin.contains(own.version, prereleases=True):
            return f"{other} is built for torch{pin}, and {own} is installed"
        builds = {
            found[1]
            for distribution in (own, other)
            if (found := _BUILD.search(distribution.version))
        }
        if len(builds) > 1:
            return f"{other} and {own} are builds for different devices or CUDAs"
    digits = 2 if other.name in packages()["torch"].same_minor else 1
    if cuda and torch.cuda:
        pairs = zip(numbers(cuda)[:digits], numbers(torch.cuda), strict=False)
        if any(theirs != ours for theirs, ours in pairs):
            return f"{other} is built for CUDA {cuda}, and {own} for CUDA {torch.cuda}"
    return None


def lacking_variant(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        for framework in program.frameworks:
            pattern = packages()[framework.name].variants
            found = (re.search(pattern, load.root) for load in program.loads if pattern)
            held = {match[1] for match in found if match}
            if (
                held
                and framework.cuda
                and "." in framework.cuda
                and framework.cuda.replace(".", "") not in held
            ):
                own = f"its PyTorch's CUDA {framework.cuda}"
                summary = f"{framework.distribution} holds no library for {own}"
                fix = package_fixes.change(
                    evidence, program, "add", [f"{framework.name}>{framework.distribution.version}"]
                )
                yield Finding(_MISMATCH, "warn", summary, fix)


def unnamed_needs(evidence: Evidence) -> Iterator[Finding]:
    """Some frameworks build the names of their libraries as they run, so only the table tells."""
    for program in evidence.programs:
        if program.form != "folder":
            continue
        links = signs.gpu_links(program)
        if any(not link.found and link.how == "needed" for link in links):
            continue  # That finding's fix serves the whole program.
        named = {library.component for link in links if (library := sonames.parse(link.name))}
        linked = [
            copy
            for copy in evidence.copies
            if program.linked and is_inside(copy.path, program.linked)
        ]
        found = signs.Brought(Program(program.path, "folder", copies=(*evidence.reached, *linked)))
        lacking = [
            need
            for need in signs.of_table(program, links, lacking=True)
            if need.component not in named and not found.serves(need)
        ]
        if lacking:
            owners = listed(dict.fromkeys(packages()[w.package or ""].title for w in lacking))
            parts = listed(dict.fromkeys(need.component for need in lacking))
            summary = f"{owners} in {program.path} opens {parts}, which the loader cannot find"
            yield Finding(
                "library-missing", "fail", summary, environment_fixes.install(evidence, program, [])
            )


DIAGNOSES = (
    cpu_builds,
    shared_files,
    lost_files,
    unfit_extensions,
    unfit_companions,
    lacking_variant,
    unnamed_needs,
)

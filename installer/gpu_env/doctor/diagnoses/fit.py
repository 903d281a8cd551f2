"""Whether this host can run CUDA at all, and the CUDA that each program was built for."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gpu_env.doctor.diagnoses import (
    compat,
    environment_fixes,
    package_fixes,
    toolkit_fixes,
)
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.model.errors import GpuEnvError, NoFitError
from gpu_env.model.finding import Finding, Status
from gpu_env.model.host import Host
from gpu_env.model.prefix_paths import ACTIVE
from gpu_env.model.program import Dependency, Program
from gpu_env.model.request import Choice
from gpu_env.model.requirements import WHOLE_KIND, Requirements
from gpu_env.model.steps import Steps, can_be_pasted, ours, say, tell_the_admin
from gpu_env.model.versions import major, numbers
from gpu_env.programs.requirements import requirements_of
from gpu_env.resolver import own_code
from gpu_env.resolver.choose import resolve
from gpu_env.vendors.nvidia import jetson, sonames

_ANY_CUDA = frozenset({"runtime"})
NEWER_SYSTEM = "use a build for this system, or a container of a newer one (`apptainer exec --nv`)"
ZLIB = tell_the_admin("please install zlib (zlib1g on Debian and Ubuntu)")


def _of_our_kinds(evidence: Evidence) -> Status:
    """That none of our kinds fits does not explain a log, whose program has a CUDA of its own."""
    return "warn" if evidence.log else "fail"


def unsupported_host(evidence: Evidence) -> Iterator[Finding]:
    host, status = evidence.host, _of_our_kinds(evidence)
    if host.unsupported:
        summary = f"NVIDIA's wheels cannot run on this host: {host.unsupported}"
        fix = jetson.CURE if host.unsupported == jetson.TOO_OLD else "use a container with glibc"
        yield Finding("host-unsupported", status, summary, fix)
    elif refusal := _refusal(evidence, _without_nvidia(host), WHOLE_KIND):
        summary = f"no CUDA kind can run on this host: {refusal.cause}"
        yield Finding("host-unsupported", status, summary, NEWER_SYSTEM)
    elif not evidence.machine.has_zlib:
        yield Finding("host-unsupported", "warn", "there is no libz.so.1, which cuDNN needs", ZLIB)


def no_cuda_fits(evidence: Evidence) -> Iterator[Finding]:
    host, needs = evidence.host, Requirements(components=_ANY_CUDA)
    if not (host.driver or host.cuda) or _refusal(evidence, _without_nvidia(host), needs):
        return
    if cause := _gpu_refusal(evidence, needs):
        summary = f"no CUDA kind supports the GPUs of this host: {cause}"
        fix = environment_fixes.cannot(
            "use another GPU; an OpenCL program can use `gpu-env install --kind opencl`"
        )
        yield Finding("gpu-unsupported", _of_our_kinds(evidence), summary, fix)
    elif refusal := _refusal(evidence, host, needs):
        fix = tell_the_admin(f"please update the NVIDIA driver: {refusal.cause}")
        summary = f"no CUDA kind fits: {refusal.cause}"
        yield Finding("driver-too-old", _of_our_kinds(evidence), summary, fix)


def built_for_another_system(evidence: Evidence) -> Iterator[Finding]:
    glibc = evidence.host.glibc
    for program in evidence.programs:
        if program.loads and all(load.foreign for load in program.loads):
            summary = f"{program.path} is built for {program.loads[0].foreign}, not for this host"
            fix = f"use a build for {evidence.host.platform}"
            yield Finding("host-unsupported", "fail", summary, fix)
            continue
        is_alone = len(program.loads) == 1
        floors = [
            (load.glibc, load.root)
            for load in program.loads
            if any(is_alone or sonames.parse(link.name) for link in load.links)
        ]
        floors += [
            (link.found.glibc, link.found.path)
            for _, link in program.links()
            if link.found and sonames.parse(link.name) and program.form != "host"
        ]
        for floor, path in floors:
            if glibc and floor and numbers(floor) > numbers(glibc):
                summary = f"{path} needs glibc {floor}, and this host has {glibc}"
                yield Finding("host-unsupported", "fail", summary, NEWER_SYSTEM, path)
                break


def built_for_another_cuda(evidence: Evidence) -> Iterator[Finding]:
    host = evidence.host
    for program in evidence.programs:
        if faults := list(_own_code(evidence, program)):
            yield from faults
            continue
        if not (needs := _versions(program)) or not needs.cuda_major:
            continue
        if _is_of_a_stray_companion(evidence, program, needs.cuda_major):
            continue
        built = f"{program.path} is built for CUDA {needs.cuda_major}"
        cuda = compat.supported_cuda(evidence, program)
        if cuda and major(cuda) < needs.cuda_major:
            summary = f"{built}, and {host.driver_name} supports CUDA {cuda} (error 35)"
            fix = for_old_driver(evidence, program, str(needs.cuda_major))
            yield Finding("driver-too-old", "fail", summary, fix)
        elif refusal := _gpu_refusal(evidence, needs):
            fix = environment_fixes.cannot(_build_that_fits(evidence) or "run it on another GPU")
            yield Finding("gpu-unsupported", "fail", f"{built}: {refusal}", fix)


def _is_of_a_stray_companion(evidence: Evidence, program: Program, cuda_major: int) -> bool:
    """Its own finding replaces it, and then nothing needs this CUDA."""
    theirs = set(map(major, evidence.inside(program).companion_cudas.values()))
    own = {major(found.cuda) for found in program.frameworks if found.cuda}
    return bool(own) and cuda_major in theirs - own


def _own_code(evidence: Evidence, program: Program) -> Iterator[Finding]:
    """The gravest obstacle to the kernels and the runtime that a program brings."""
    host = replace(evidence.host, cuda=compat.supported_cuda(evidence, program))
    found = sorted(
        own_code.obstacles(program.code, host), key=lambda misfit: not misfit.code.certain
    )
    for misfit in found[:1]:
        owner = next(
            (f for f in program.frameworks if str(f.distribution) == misfit.code.source), None
        )
        if owner:
            fix = package_fixes.swap(evidence, program, owner.name)
        elif misfit.id == own_code.DRIVER:
            fix = for_old_driver(evidence, program, misfit.code.cuda or misfit.code.ptx_cuda)
        else:
            fix = environment_fixes.cannot(
                "use a build for this GPU, or make one `--with compiler`"
            )
        yield Finding(misfit.id, "fail" if misfit.code.certain else "warn", misfit.text, fix)


def for_old_driver(evidence: Evidence, program: Program, cuda: str | None) -> Steps:
    """`cuda` is the release or the major that the program needs."""
    if cuda and (installed := compat.start_with_one(evidence, program, cuda)):
        return installed
    if program.frameworks and any(own_code.obstacles(program.code, evidence.host)):
        return package_fixes.swap(evidence, program, program.frameworks[0].name)
    lacking: list[Dependency] = [
        link for _, link in program.links() if not link.found and sonames.parse(link.name)
    ]
    if lacking and can_be_pasted(fix := environment_fixes.install(evidence, program, lacking)):
        return fix
    return toolkit_fixes.compat(evidence, program, cuda) or _another_build(evidence)


def runtime_on_path_too_new(evidence: Evidence) -> Iterator[Finding]:
    cuda = compat.supported_cuda(evidence)
    on_path = (
        copy for program in evidence.programs if program.form == "host" for copy in program.copies
    )
    for copy in on_path:
        library = sonames.parse(copy.name)
        if cuda and library and library.stem == "cudart" and (library.major or 0) > major(cuda):
            summary = (
                f"{copy.path} is on the library path, and {evidence.host.driver_name} supports "
                f"only CUDA {cuda}: a program that loads it fails with error 35"
            )
            if (kind := fitting_kind(evidence)) and ACTIVE not in evidence.environ:
                fix = say(
                    "start programs with `gpu-env run` or `exec`, which put a fitting one first"
                )
                install = ours("install", "--kind", kind)
                yield Finding(
                    "driver-too-old", "warn", summary, fix if evidence.in_use else install
                )
            return


DIAGNOSES = (
    unsupported_host,
    no_cuda_fits,
    built_for_another_system,
    built_for_another_cuda,
    runtime_on_path_too_new,
)


def fitting_kind(evidence: Evidence) -> str | None:
    """None also where there is no driver to fit."""
    host = evidence.host
    if not (host.driver or host.cuda) or _refusal(evidence, host, WHOLE_KIND):
        return None
    return environment_fixes.fitting(evidence.catalog, host, WHOLE_KIND).kind


def _another_build(evidence: Evidence) -> Steps:
    other = _build_that_fits(evidence) or "run it on a node that has a newer one"
    return environment_fixes.cannot(f"have the driver updated, or {other}")


def _build_that_fits(evidence: Evidence) -> str | None:
    host = evidence.target
    if not (kind := fitting_kind(replace(evidence, host=host))):
        return None
    return (
        f"use a build of the program for CUDA {evidence.catalog[kind].cuda}: `gpu-env advise "
        f"PACKAGE` names one, and `gpu-env install --kind {kind} --with compiler` can make one"
    )


def _versions(program: Program) -> Requirements | None:
    """Only the majors count here, since the program may bring components that we lack."""
    if program.form in ("host", "log", "run"):
        return None
    try:
        needs = requirements_of([program], whole=True)
    except GpuEnvError:
        return None
    components = _ANY_CUDA | ({"cudnn"} if needs.cudnn_major else set())
    return Requirements(needs.cuda_major, needs.cudnn_major, components)


def _without_nvidia(host: Host) -> Host:
    return replace(host, driver=None, cuda=None, gpus=())


def _refusal(evidence: Evidence, host: Host, needs: Requirements) -> NoFitError | None:
    # Most hosts fit the kind that is named after their CUDA, which spares reading the others.
    wanted = needs.cuda_major or major(host.cuda or "12")
    for kind in sorted(name for name in evidence.catalog if name.startswith(f"cu{wanted}"))[-1:]:
        with suppress(NoFitError):
            resolve(evidence.catalog, [host], Choice(kind), needs)
            return None
    try:
        environment_fixes.fitting(evidence.catalog, host, needs)
    except NoFitError as refusal:
        return refusal
    return None


def _gpu_refusal(evidence: Evidence, needs: Requirements) -> str | None:
    """Why no kind fits, where it is for the GPUs alone."""
    host = evidence.host
    if not host.gpus or _refusal(evidence, _without_nvidia(host), needs):
        return None
    refusal = _refusal(evidence, replace(host, driver=None, cuda=None), needs)
    # With a driver, the resolver explains the nearest miss, and not just one kind's.
    return (_refusal(evidence, host, needs) or refusal).cause if refusal else None

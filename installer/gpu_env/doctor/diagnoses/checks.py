"""Weighing one possible cause of a message against this host. causes.toml names these."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from gpu_env.doctor.diagnoses import starting, toolkit_fixes
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.logs import Message
from gpu_env.model.program import Copy
from gpu_env.model.systems import LIBRARY_PATH
from gpu_env.model.versions import leading_numbers, major, numbers
from gpu_env.model.wording import counted, listed, size
from gpu_env.resolver.fit import gpu_name
from gpu_env.toolchain.choice import why_gcc
from gpu_env.vendors.nvidia import architectures, sonames

_SMALL_SHM = 1 << 30


class Verdict(NamedTuple):
    holds: bool | None = None
    """None where this host cannot tell."""
    seen: str = ""
    is_likely: bool = False
    """Whether what is seen speaks for it, short of proof."""
    is_refuted: bool = False
    """Whether the program's own files speak against it, as they would on any node."""


def no_driver(evidence: Evidence, _: Message) -> Verdict:
    if evidence.driver.load_error and not evidence.host.driver:
        return Verdict(True, "there is none")
    return driver_fails(evidence, _)


def driver_fails(evidence: Evidence, _: Message) -> Verdict:
    if evidence.driver.status == 0:
        return Verdict(False, "the driver works in this shell")
    return Verdict()


def secure_boot(evidence: Evidence, message: Message) -> Verdict:
    if evidence.machine.secure_boot and evidence.driver.status != 0:
        return Verdict(True, "Secure Boot is on")
    return driver_fails(evidence, message)


def driver_behind(evidence: Evidence, message: Message) -> Verdict:
    host = evidence.host
    if not host.cuda:
        return Verdict(None, "there is no driver, which gives the same error")
    seen = f"{host.driver_name} supports CUDA {host.cuda}"
    if message.need:
        return Verdict(numbers(host.cuda) < numbers(message.need), seen)
    return Verdict(library_ahead(evidence, message).holds, seen)


def library_ahead(evidence: Evidence, _: Message) -> Verdict:
    cuda, built = evidence.host.cuda, max(cuda_majors(evidence), default=0)
    if cuda and built > major(cuda):
        return Verdict(True, f"the driver supports CUDA {cuda}, and the libraries are of {built}")
    return Verdict()


def driver_link(evidence: Evidence, _: Message) -> Verdict:
    bare, library = evidence.unversioned_driver, evidence.driver.library
    if bare and bare.load_error and library:
        return Verdict(True, f"the loader finds {library}, and no libcuda.so")
    return Verdict()


def gpu_count(evidence: Evidence, _: Message) -> Verdict:
    probe = evidence.driver
    return Verdict(None, f"there is {counted(len(probe.devices), 'GPU')}" if probe.devices else "")


def gpu_named(evidence: Evidence, _: Message) -> Verdict:
    names = listed(dict.fromkeys(map(gpu_name, evidence.host.gpus)))
    return Verdict(None, names and f"this host has {names}")


def gpu_below(evidence: Evidence, message: Message) -> Verdict:
    archs, seen = _archs(evidence), gpu_named(evidence, message).seen
    return Verdict(min(archs) < numbers(message.need) if archs and message.need else None, seen)


def cudnn_dropped(evidence: Evidence, message: Message) -> Verdict:
    archs, seen = _archs(evidence), gpu_named(evidence, message).seen
    if not archs or min(archs) >= architectures.TURING:
        return Verdict(False)
    versions = [
        library.version
        for library in _libraries(evidence)
        if library.stem == "cudnn" and library.version
    ]
    versions += [
        leading_numbers(distribution.version)
        for program in evidence.programs
        for distribution in program.distributions
        if distribution.name.startswith("nvidia-cudnn-cu")
    ]
    if (newest := max(versions, default=(9,))) >= architectures.FIRST_CUDNN_WITHOUT_VOLTA:
        return Verdict(True, f"{seen}, and cuDNN {'.'.join(map(str, newest[:3]))}")
    # Where only the major is known, this is how the later releases fail.
    return Verdict(None, seen, is_likely=newest == (9,) and "execution" in message.text.lower())


def gpu_newer(evidence: Evidence, message: Message) -> Verdict:
    archs, seen = _archs(evidence), gpu_named(evidence, message).seen
    cudnns = [
        library.major
        for library in _libraries(evidence)
        if library.stem == "cudnn" and library.major
    ]
    for title, firsts, majors in (
        ("CUDA", architectures.FIRST_CUDA_OF_GPU, cuda_majors(evidence)),
        ("cuDNN", architectures.FIRST_CUDNN_OF_GPU, cudnns),
    ):
        first = architectures.first_major(firsts, max(archs, default=()))
        if majors and max(majors) < first:
            return Verdict(True, f"{seen}, and the program has {title} {max(majors)}")
    return Verdict(
        None, seen, is_likely=bool(archs) and max(archs) >= architectures.FIRST_CUDA_OF_GPU[0][0]
    )


def only_amd(evidence: Evidence, message: Message) -> Verdict:
    has_nvidia = evidence.host.gpus or evidence.machine.has_nvidia_card
    seen = amd_named(evidence, message).seen
    return Verdict(bool(seen and not has_nvidia), seen)


def amd_named(evidence: Evidence, _: Message) -> Verdict:
    machine, host = evidence.machine, evidence.host
    names = host.amd_archs or [name for name in host.other_gpus if "AMD" in name]
    seen = f"this host has {listed(dict.fromkeys(names))}" if names else ""
    return Verdict(None, seen + (", and no /dev/kfd" if seen and not machine.has_kfd else ""))


def cpu_build(evidence: Evidence, message: Message) -> Verdict:
    """One that is for the CPU has a finding of its own."""
    frameworks = (framework for program in evidence.programs for framework in program.frameworks)
    own = next(
        (framework for framework in frameworks if framework.name == message.meaning.package), None
    )
    if own and own.on_gpu:
        return Verdict(False, f"{own.distribution} is a build for CUDA", is_refuted=True)
    return Verdict()


def glibc(evidence: Evidence, message: Message) -> Verdict:
    if not (message.need and (own := evidence.host.glibc)):
        return Verdict()
    return Verdict(numbers(own) < numbers(message.need) or None, f"this host has glibc {own}")


def newer_cxx(evidence: Evidence, message: Message) -> Verdict:
    better = better_cxx(evidence, message)
    return Verdict(None, f"{better.path} has that version", is_likely=True) if better else Verdict()


def small_shm(evidence: Evidence, _: Message) -> Verdict:
    if (total := evidence.machine.shm_bytes) is None:
        return Verdict()
    return Verdict(total < _SMALL_SHM, f"/dev/shm holds {size(total)}")


def copy_on_path(evidence: Evidence, message: Message) -> Verdict:
    if copy := next(copies_on_path(evidence, message), None):
        return Verdict(True, f"{LIBRARY_PATH} leads to {copy.path}")
    return Verdict(None, f"{LIBRARY_PATH} leads to no copy")


def copy_on_path_of_python(evidence: Evidence, message: Message) -> Verdict:
    """Python's frameworks bring their own. Any other program is meant to use the path's."""
    is_pythons = evidence.log and (evidence.log.is_pythons or message.meaning.package)
    return copy_on_path(evidence, message) if is_pythons else Verdict()


def no_nvcc(evidence: Evidence, message: Message) -> Verdict:
    if evidence.tools and not evidence.tools.nvcc:
        home = evidence.environ.get("CUDA_HOME")
        return Verdict(True, "CUDA_HOME holds no nvcc" if home else "there is no nvcc on PATH")
    return nvcc_named(evidence, message)


def no_file(evidence: Evidence, message: Message) -> Verdict:
    plan, name = evidence.in_use, evidence.in_use_name
    paths = toolkit_fixes.absent_files(evidence)
    if not (plan and plan.cuda and name and paths):
        return no_nvcc(evidence, message)
    holders = toolkit_fixes.holders_in(plan.kind, paths)
    if holders is None:
        return Verdict(True, f"no component of {plan.kind} holds what is missing")
    if lacking := [holder for holder in holders if not plan.wheel(holder)]:
        return Verdict(True, f"{name} lacks {listed(lacking)}")
    return Verdict(None, f"{name} has {listed(holders)}, so it may not have been active")


def nvcc_named(evidence: Evidence, _: Message) -> Verdict:
    tools = evidence.tools
    return Verdict(None, f"{tools.nvcc} is {tools.nvcc_cuda}" if tools and tools.nvcc else "")


def nvcc_differs(evidence: Evidence, message: Message) -> Verdict:
    is_it = evidence.tools and message.values.get("have", "") == evidence.tools.nvcc_cuda
    return Verdict(bool(is_it) or None, nvcc_named(evidence, message).seen)


def gcc_refused(evidence: Evidence, message: Message) -> Verdict:
    tools = evidence.tools
    # With no nvcc to go by, only a compiler that is absent or broken counts.
    if tools and (why := why_gcc(tools.nvcc_cuda or "0", [], tools.builder)):
        return Verdict(True, why)
    return Verdict()


def better_cxx(evidence: Evidence, message: Message) -> Copy | None:
    words = message.text.upper().replace("`", " ").replace("'", " ").split()
    return next((copy for copy, versions in evidence.cxx if versions.intersection(words)), None)


def copies_on_path(evidence: Evidence, message: Message) -> Iterator[Copy]:
    """Of the library that the message is about, or of nvJitLink, which many others load."""
    name = message.meaning.component or message.values.get("name", "")
    starts = (f"lib{name}", *(["libnvjitlink"] if name.startswith("cus") else []))
    folders = set(map(os.path.normpath, starting.library_path(evidence)))
    loaded = (
        link.found for program in evidence.programs for _, link in program.links() if link.found
    )
    for copy in (*loaded, *evidence.copies) if name else ():
        if copy.folder in folders and copy.name.lower().startswith(starts):
            yield copy


def cuda_majors(evidence: Evidence) -> list[int]:
    """Those that the program's packages or libraries are built for."""
    built = [
        major(code.cuda) for program in evidence.programs for code in program.code if code.cuda
    ]
    telling = (library.cuda_majors for library in _libraries(evidence))
    return built or [majors[0] for majors in telling if len(majors) == 1]


def _libraries(evidence: Evidence) -> list[sonames.Soname]:
    """Those that the log or the program names, or else those on LD_LIBRARY_PATH."""
    names = list(evidence.log.named) if evidence.log else []
    for program in evidence.programs:
        names += [link.found.real for _, link in program.links() if link.found]
    folders = set(map(os.path.normpath, starting.library_path(evidence)))
    names = names or [copy.real for copy in evidence.copies if copy.folder in folders]
    return list(filter(None, map(sonames.parse, names)))


def _archs(evidence: Evidence) -> list[tuple[int, ...]]:
    return [numbers(gpu.arch) for gpu in evidence.host.gpus if gpu.arch]

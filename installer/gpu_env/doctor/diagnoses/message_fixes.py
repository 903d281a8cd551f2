"""The fix for a cause of a message, made for this host. The tables name these.

One that returns None has nothing to offer, and the next cure is tried.
"""

import os
import re
from contextlib import suppress
from dataclasses import replace

from gpu_env.doctor.diagnoses import (
    checks,
    circumstances,
    compilers,
    environment_fixes,
    fit,
    package_fixes,
    starting,
    toolkit_fixes,
)
from gpu_env.doctor.diagnoses.circumstances import program_of
from gpu_env.doctor.diagnoses.driver import CONTAINER_FLAGS
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.logs import Message
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.host import Gpu
from gpu_env.model.program import Dependency
from gpu_env.model.request import Choice
from gpu_env.model.steps import Activate, Set, Steps, lead, ours, run, say
from gpu_env.model.systems import SYSTEM, WINDOWS
from gpu_env.model.versions import major, numbers
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.resolver.choose import resolve
from gpu_env.vendors.amd import rocm
from gpu_env.vendors.nvidia import sonames

_NO_DRIVER = "having no driver gives this error too:"
_TENSORFLOW_ON_WINDOWS = (
    "TensorFlow 2.5 to 2.10 need CUDA 11.2 and cuDNN 8.1: install conda-forge's `cudatoolkit=11.2 "
    "cudnn=8.1`, or NVIDIA's own with their `bin` folders on PATH"
)
_WINDOWS = "windows-x86_64"


def other_build(evidence: Evidence, message: Message) -> Steps | None:
    """Of the package in the traceback, and one that fits the driver and the GPU."""
    names = circumstances.packages_of(evidence, message)
    if not names:
        return None
    # What only extends PyTorch has no CUDA of its own to choose.
    row = packages()[names[0]]
    return package_fixes.swap(
        evidence, None, row.follows if row.pip_options and row.follows else row.name
    )


def newer_driver(evidence: Evidence, message: Message) -> Steps:
    program, majors = program_of(evidence), checks.cuda_majors(evidence)
    cuda = circumstances.built_for(evidence, message) or (str(max(majors)) if majors else None)
    if evidence.target.cuda and not program.frameworks and (swap := other_build(evidence, message)):
        return swap
    steps = fit.for_old_driver(evidence, program, cuda)
    return steps if evidence.target.cuda else (*steps, *lead(_NO_DRIVER, CONTAINER_FLAGS))


def other_kernels(evidence: Evidence, message: Message) -> Steps:
    host = evidence.target
    if host.gpus and (swap := other_build(evidence, message)):
        return swap
    archs = sorted({gpu.arch.replace(".", "") for gpu in host.gpus if gpu.arch})
    flag = (
        f" (-DCMAKE_CUDA_ARCHITECTURES={archs[0]}, or nvcc's -arch=sm_{archs[0]})" if archs else ""
    )
    return environment_fixes.cannot(
        f"use a build for this GPU, or build it again for it{flag}; `gpu-env advise PACKAGE` "
        "names one, and `gpu-env install --with compiler` lets you make one"
    )


def older_cudnn(evidence: Evidence, _: Message) -> Steps:
    return environment_fixes.install(
        evidence, program_of(evidence), [Dependency("libcudnn.so.9", "")]
    )


def amd_override(evidence: Evidence, message: Message) -> Steps | None:
    for arch in (message.values.get("name", ""), *evidence.host.amd_archs):
        if version := rocm.override_for(arch):
            return (Set("HSA_OVERRIDE_GFX_VERSION", version),)
    return None


def driver_link(evidence: Evidence, _: Message) -> Steps | None:
    """A link of the user's own serves the linker and the loader alike."""
    if not ((library := evidence.driver.library) and (home := evidence.environ.get("HOME"))):
        return None
    folder = os.path.join(home, ".local/lib/libcuda")
    steps = run("mkdir", "-p", folder) + run("ln", "-sf", library, f"{folder}/libcuda.so")
    for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        steps += (Set(name, ":".join(filter(None, [folder, evidence.environ.get(name)]))),)
    return steps


def newer_cxx(evidence: Evidence, message: Message) -> Steps | None:
    better = checks.better_cxx(evidence, message)
    if not better:
        return None
    return starting.with_variable(program_of(evidence), "LD_PRELOAD", better.path)


def rebuild(evidence: Evidence, message: Message) -> Steps | None:
    """Only a project that is known or installed is named, since a guess may be a stranger's."""
    installed = circumstances.interpreter(evidence).installed or {}
    for module in (message.values.get("name", ""), *evidence.origin.modules):
        project = module.replace("_", "-")
        owners = [
            distribution.name
            for distribution in installed.values()
            if module in distribution.modules
        ]
        owners += [name for name, row in packages().items() if module in row.modules]
        owners += [project] if package_named(project) else []
        if owners and owners[0] in packages()["torch"].usual_companions and not installed:
            return package_fixes.swap(evidence, None, "torch")
        if owners and owners[0] != "torch":
            return package_fixes.for_this_torch(evidence, None, owners[0])
    return None


def companions(evidence: Evidence, _: Message) -> Steps:
    """Where the PyTorch that is installed cannot be seen, all are installed together."""
    if circumstances.interpreter(evidence).installed:
        return package_fixes.for_this_torch(evidence, None, "torchvision")
    return package_fixes.swap(evidence, None, "torch")


def r_torch(evidence: Evidence, _: Message) -> Steps | None:
    """It takes the release that CUDA names, without looking for a toolkit."""
    host = evidence.target
    fitting = [c for c in evidence.origin.accepted if not host.cuda or major(c) <= major(host.cuda)]
    if not fitting:
        return package_fixes.swap(evidence, None, "r-torch")
    cuda = max(fitting, key=numbers)
    install = run("env", f"CUDA={cuda}", "Rscript", "-e", "torch::install_torch(reinstall = TRUE)")
    return install + (starting.through_exec(evidence, program_of(evidence)) or ())


def off_path(evidence: Evidence, message: Message) -> Steps | None:
    copy = next(checks.copies_on_path(evidence, message), None)
    return starting.take_off_path(evidence, copy.folder) if copy else None


def newer_library(evidence: Evidence, message: Message) -> Steps | None:
    """The wheel of a library that a package finds too old, in the release that it asks for."""
    need, cuda = message.need, circumstances.built_for(evidence)
    if message.meaning.component == "cudnn" and need:
        cudnn = ".".join(need.split(".")[:2])
        with suppress(GpuEnvError):
            choice = Choice(cudnn=cudnn, cuda=str(major(cuda)) if cuda else None)
            plan = resolve(evidence.catalog, [evidence.target], choice)
            name = environment_fixes.unused(evidence, f"{plan.kind}-cudnn{major(need)}")
            options = ["--kind", plan.kind, "--cudnn", cudnn]
            return environment_fixes.install_as(evidence, program_of(evidence), options, name)
    return other_build(evidence, message)


def through_exec(evidence: Evidence, _: Message) -> Steps | None:
    return starting.through_exec(evidence, program_of(evidence))


def whole_runtime(evidence: Evidence, message: Message) -> Steps | None:
    """Where the library goes unnamed, but the program's CUDA is known."""
    by_exec = through_exec(evidence, message)
    if by_exec or not circumstances.built_for(evidence):
        return by_exec
    bare = [Dependency(name, "") for name in ("libcublas.so", "libcudnn.so")]
    return environment_fixes.install(evidence, program_of(evidence), bare)


def tensorrt(evidence: Evidence, message: Message) -> Steps:
    number = re.search(r"\.so\.(\d{1,3})", message.values["name"])
    wanted = f"tensorrt=={number[1]}.*" if number else "tensorrt"
    return say(
        f"no kind holds it: install {wanted} with pip, and put the folder `tensorrt_libs` of your "
        "site-packages in LD_LIBRARY_PATH"
    )


def dll(evidence: Evidence, message: Message) -> Steps | None:
    library = sonames.parse_dll(message.values["name"])
    if not library:
        return None
    is_cudnn = library.component == "cudnn"
    cuda = circumstances.built_for(evidence)
    majors = library.cuda_majors or ((major(cuda),) if cuda else ())
    choice = Choice(
        cudnn=library.major if is_cudnn else None,
        cuda=str(majors[-1]) if majors else None,
        only=(library.component,),
    )
    if "tensorflow" in circumstances.tags(evidence) and (
        11 in majors or (is_cudnn and library.major == 8)
    ):
        return say(_TENSORFLOW_ON_WINDOWS)  # It needs them all, and may name only the first.
    host = replace(evidence.target, platform=_WINDOWS, glibc=None)
    with suppress(GpuEnvError):
        plan = resolve(evidence.catalog, [host], choice)
        if SYSTEM == WINDOWS:
            words = ["--kind", plan.kind, "--only", ",".join(plan.components)]
            words += ["--cudnn", str(library.major)] if is_cudnn else []
            return *ours("install", *words, environment_fixes.NO_DEFAULT), Activate(plan.kind)
        wheels = [f"{wheel.name}=={wheel.version}" for wheel in plan.wheels]
        on_path = "then put the folders `nvidia\\*\\bin` of that Python's site-packages on PATH"
        return package_fixes.change(evidence, None, "restore", wheels) + say(on_path)
    if is_cudnn:
        what = f"cuDNN {library.major}"
    elif len(library.version) == 2:
        what = f"CUDA {library.major}.{library.version[1]}"
    else:
        what = f"CUDA {majors[-1] if majors else library.major}"
    return environment_fixes.cannot(
        f"install {what} from NVIDIA's archive, and put its `bin` folder on PATH"
    )


def jit_data(evidence: Evidence, message: Message) -> Steps:
    cuda = circumstances.built_for(evidence, message)
    if added := toolkit_fixes.in_the_one_in_use(evidence, program_of(evidence), cuda):
        return added
    return compilers.with_nvcc(evidence, program_of(evidence))


def compiler(evidence: Evidence, message: Message, *more: str) -> Steps:
    cuda = circumstances.built_for(evidence, message)
    return toolkit_fixes.compiler(evidence, evidence.target, cuda, more)


def lacking_files(evidence: Evidence, message: Message) -> Steps:
    cuda = circumstances.built_for(evidence, message)
    added = toolkit_fixes.in_the_one_in_use(evidence, program_of(evidence), cuda)
    return added or compiler(evidence, message)


def compiler_and_gcc(evidence: Evidence, message: Message) -> Steps:
    return compiler(evidence, message, "gcc")


def compiler_for_arch(evidence: Evidence, message: Message) -> Steps:
    if not (wanted := message.values.get("arch")):
        return compiler(evidence, message)
    own = sorted({gpu.arch for gpu in evidence.host.gpus if gpu.arch})
    if own and wanted not in own:
        plain = ";".join(arch.replace(".", "") for arch in own)
        return Set("CUDAARCHS", plain), Set("TORCH_CUDA_ARCH_LIST", ";".join(own))
    host = replace(evidence.host, gpus=(Gpu(f"sm_{wanted.replace('.', '')}", wanted),))
    return toolkit_fixes.compiler(evidence, host, None, [])


def opencl(evidence: Evidence, _: Message) -> Steps | None:
    if not evidence.opencl_drivers:
        return None
    install = ours("install", "--kind", "opencl", environment_fixes.NO_DEFAULT)
    return install + starting.start(evidence, program_of(evidence), "opencl")

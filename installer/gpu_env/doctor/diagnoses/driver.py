"""Why the driver does not start. Each cause would explain the later ones, so one is reported."""

import os
from collections.abc import Iterator

from gpu_env.doctor.diagnoses import compat, starting
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.model.finding import Finding, Status
from gpu_env.model.steps import Set, Steps, say, tell_the_admin
from gpu_env.model.systems import SYSTEM, WINDOWS
from gpu_env.model.wording import counted, listed
from gpu_env.resolver.fit import gpu_name
from gpu_env.vendors.nvidia.driver_files import LIBCUDA, VISIBLE
from gpu_env.vendors.nvidia.status_codes import (
    COMPAT_NOT_SUPPORTED,
    DRIVER_MISMATCH,
    NO_DEVICE,
    explain_status,
)

_JOB_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS")
_ASK_SLURM = "ask Slurm for a GPU, as with `srun --gres=gpu:1`"
_WSL = "/usr/lib/wsl/"
_REBOOT = tell_the_admin("the NVIDIA driver was updated; please reboot this machine")
CONTAINER_FLAGS = (
    "start the container with `--gpus all` (Docker), `--nv` (Apptainer) "
    "or `--device nvidia.com/gpu=all` (Podman)"
)
GO_TO_A_GPU = (
    "run on a GPU node; to install for one from here, use `gpu-env install --for FILE` with its "
    f"saved `nvidia-smi` output; in a container, {CONTAINER_FLAGS}"
)


def stub(evidence: Evidence) -> Finding | None:
    for probe in (evidence.driver, evidence.unversioned_driver):
        if probe and probe.is_stub and probe.library:
            folder = os.path.dirname(probe.library)
            removal = starting.take_off_path(evidence, folder)
            # Container images leave a stub libcuda.so in the cache, for linking.
            status: Status = "fail" if removal or probe is evidence.driver else "warn"
            return Finding(
                "driver-stub",
                status,
                f"{probe.library} answers for {probe.soname}, but it is a toolkit's stub, which is "
                f"only for linking (error 34); {folder} must not be on the library path",
                removal or _prefer_another(evidence, folder),
                probe.library,
            )
    return None


def module(evidence: Evidence) -> Finding | None:
    machine, state = evidence.machine, evidence.machine.module
    if not state or evidence.driver.status == 0 or evidence.host.gpus:
        return None
    if not (state.is_built or state.in_dkms or evidence.drivers):
        return None  # No driver was ever installed.
    if state.holder:
        cause, ask = f"{state.holder} holds the GPU", f"blacklist {state.holder}, and reboot"
    elif state.is_built is False:
        cause = f"none was built for kernel {machine.kernel}"
        how = "run dkms autoinstall" if state.in_dkms else "install the driver again"
        ask = f"install the headers of kernel {machine.kernel}, and {how}"
    elif machine.secure_boot:
        cause = "Secure Boot is on, and refuses a module that is not signed"
        ask = "enrol the module's key with mokutil, or turn Secure Boot off"
    else:
        cause, ask = "the GPU is on the PCI bus", "run modprobe nvidia, and check dmesg"
    summary = f"NVIDIA's kernel module is not loaded: {cause}"
    fix = tell_the_admin(f"nvidia.ko is not loaded; please {ask}")
    return Finding("driver-not-ready", "fail", summary, fix)


def job_without_gpu(evidence: Evidence) -> Finding | None:
    environ, probe = evidence.environ, evidence.driver
    has_asked = any(map(environ.get, _JOB_GPUS)) or VISIBLE in environ
    if probe.status != NO_DEVICE or has_asked or "SLURM_JOB_ID" not in environ:
        return None
    summary = f"Slurm job {environ['SLURM_JOB_ID']} was given no GPU, so the driver shows none"
    return Finding("gpu-hidden", "fail", summary, _ASK_SLURM)


def missing(evidence: Evidence) -> Finding | None:
    probe, machine = evidence.driver, evidence.machine
    if not probe.load_error:
        return None
    if evidence.drivers:
        summary = f"the driver's library does not load: {probe.load_error}"
        fix = _replace(evidence, evidence.drivers[0].path)
        return Finding("driver-missing", "fail", summary, fix)
    if SYSTEM == WINDOWS:
        summary = f"there is no {LIBCUDA}, so nothing computes on an NVIDIA GPU here"
        fix = say("if this machine has one, have its driver installed from nvidia.com/drivers")
        return Finding("driver-missing", "fail" if evidence.host.driver else "warn", summary, fix)
    if not (probe.kernel_version or evidence.host.driver):
        summary = "there is no libcuda.so.1, so nothing computes on an NVIDIA GPU here"
        if evidence.host.other_gpus and not machine.has_nvidia_card:
            summary += f"; this host has {listed(dict.fromkeys(evidence.host.other_gpus))}"
        elif not (machine.has_nvidia_card or machine.is_wsl):
            summary += "; that is normal on a login node"
        ask = tell_the_admin("this machine has an NVIDIA GPU; please install its driver")
        fix = ask if machine.has_nvidia_card and not machine.in_container else say(GO_TO_A_GPU)
        return Finding("driver-missing", "warn", summary, fix)
    version = probe.kernel_version or evidence.host.driver
    ask = tell_the_admin(f"driver {version} lacks libcuda.so.1; please install its libraries")
    summary = f"driver {version} is loaded, but the loader finds no libcuda.so.1"
    fix = say(CONTAINER_FLAGS) if machine.in_container else ask
    return Finding("driver-missing", "fail", summary, fix)


def mismatch(evidence: Evidence) -> Finding | None:
    probe = evidence.driver
    if not probe.library or probe.status == 0:
        return None
    if probe.status in (DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED):
        cause = f"{explain_status(probe.status).cause} (error {probe.status})"
    elif any(compat.answers for compat in evidence.compats):
        return None  # Ours is meant to differ from the kernel module.
    elif _WSL not in probe.library and any(_WSL in copy.path for copy in evidence.drivers):
        cause = "a Linux driver was installed inside WSL2, and it hides the one from Windows"
    elif probe.kernel_version and probe.library_version not in (None, probe.kernel_version):
        cause = explain_status(DRIVER_MISMATCH).cause
    else:
        return None
    summary = f"{cause}: {probe.library} answered"
    summary += f", version {probe.library_version}" if probe.library_version else ""
    summary += f"; the kernel module is {probe.kernel_version}" if probe.kernel_version else ""
    removal = starting.take_off_path(evidence, os.path.dirname(probe.library))
    is_compat = probe.status == COMPAT_NOT_SUPPORTED or "/compat/" in probe.library
    fix = removal if removal and is_compat else _replace(evidence, probe.library, _REBOOT)
    return Finding("driver-mismatch", "fail", summary, fix, probe.library)


def linux_driver_in_wsl(evidence: Evidence) -> Finding | None:
    """The loader's cache has only libcuda.so.1 from Windows, so another's libcuda.so wins."""
    bare, proper = evidence.unversioned_driver, evidence.driver
    if not (bare and bare.library and bare.status and proper.library and proper.status == 0):
        return None
    if bare.is_stub:
        return None
    summary = (
        f"libcuda.so is {bare.library}, which fails with error {bare.status}, and libcuda.so.1 is "
        f"{proper.library}, which works; programs such as Numba open the former"
    )
    if evidence.machine.is_wsl or _WSL in proper.library:
        summary += "; a Linux driver does not belong inside WSL2"
    fix = starting.put_first(evidence, [os.path.dirname(proper.library)])
    fix += (Set("NUMBA_CUDA_DRIVER", proper.library),)
    return Finding("driver-mismatch", "fail", summary, fix, bare.library)


def closed_devices(evidence: Evidence) -> Finding | None:
    if evidence.driver.status == 0 or not (closed := listed(evidence.machine.closed_devices)):
        return None
    fix = tell_the_admin(f"I may not open {closed}; please add me to their group")
    return Finding("driver-not-ready", "fail", f"you have no right to open {closed}", fix)


def hidden(evidence: Evidence) -> Finding | None:
    value = evidence.environ.get(VISIBLE)
    if evidence.driver.status not in (NO_DEVICE, 101) or value is None:
        return None
    summary = f"{VISIBLE}={value!r} names no GPU of this host, so programs see none"
    if evidence.host.gpus:
        summary += (
            f"; without it they see {counted(len(evidence.host.gpus), 'GPU')}, numbered from 0"
        )
    in_job = "SLURM_JOB_ID" in evidence.environ and value.strip() in ("", "NoDevFiles")
    fix = _ASK_SLURM if in_job else (Set(VISIBLE, None),)
    return Finding("gpu-hidden", "fail", summary, fix)


def not_ready(evidence: Evidence) -> Finding | None:
    probe = evidence.driver
    if probe.failure:
        summary = f"the process that asked {probe.library or probe.soname} {probe.failure}"
        fix = tell_the_admin("the NVIDIA driver hangs or crashes; please check dmesg")
        return Finding("driver-not-ready", "fail", summary, fix, probe.library)
    if not probe.status:
        return None
    cause = explain_status(probe.status)
    summary = f"{cause.cause}: cuInit in {probe.library} returned {probe.status}"
    # Sites put the driver's libraries on login nodes too.
    has_no_gpu = probe.status == NO_DEVICE and not evidence.host.gpus
    return Finding(cause.id, "warn" if has_no_gpu else "fail", summary, cause.fix, probe.library)


def is_symptom(evidence: Evidence, finding: Finding) -> bool:
    """Whether it says no more than that the driver sees no GPU, which many faults lead to."""
    return evidence.driver.status == NO_DEVICE and finding == not_ready(evidence)


_CAUSES = (
    stub,
    module,
    missing,
    mismatch,
    linux_driver_in_wsl,
    closed_devices,
    job_without_gpu,
    hidden,
    not_ready,
)


def first_cause(evidence: Evidence) -> Iterator[Finding]:
    for cause in _CAUSES:
        if finding := cause(evidence):
            yield finding
            if finding.status == "fail":
                return
    if evidence.driver.status == 0:
        host = evidence.host
        gpus = listed(dict.fromkeys(map(gpu_name, host.gpus))) or "no GPU"
        summary = f"{host.driver_name} starts, supports CUDA {host.cuda} and drives {gpus}"
        if ours := compat.in_use(evidence):
            summary += f"; the forward-compatibility driver of {ours.name} adds CUDA {ours.cuda}"
        yield Finding("driver", "pass", summary, library=evidence.driver.library)


def amd_device(evidence: Evidence) -> Iterator[Finding]:
    if evidence.machine.kfd_is_closed:
        summary = "you have no right to open /dev/kfd, so ROCm sees no AMD GPU"
        fix = tell_the_admin("I may not open /dev/kfd; please add me to its group")
        yield Finding("driver-not-ready", "warn" if evidence.host.gpus else "fail", summary, fix)


DIAGNOSES = (first_cause, amd_device)


def _prefer_another(evidence: Evidence, folder: str, otherwise: Steps | None = None) -> Steps:
    others = [copy.folder for copy in evidence.drivers if copy.folder != os.path.normpath(folder)]
    if others:
        return starting.put_first(evidence, [max(others, key=lambda other: _WSL in f"{other}/")])
    return otherwise or tell_the_admin(f"please remove the wrong libcuda from {folder}")


def _replace(evidence: Evidence, library: str, otherwise: Steps | None = None) -> Steps:
    """A folder is taken off the path only where another driver lies behind it."""
    folder = os.path.dirname(library)
    removal = starting.take_off_path(evidence, folder) if len(evidence.drivers) > 1 else None
    return removal or _prefer_another(evidence, folder, otherwise)

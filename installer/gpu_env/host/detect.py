"""This machine, from the best source that answers: libcuda, nvidia-smi, then the kernel."""

import os
from collections.abc import Iterator
from pathlib import Path

from gpu_env.compat.choice import without_compat
from gpu_env.host import amd, kernel, pci
from gpu_env.host.driver import TIMEOUT_VARIABLE, driver_timeout, probe_driver
from gpu_env.host.smi import ask_smi
from gpu_env.model.driver import DriverProbe
from gpu_env.model.host import PLATFORMS, Gpu, Host
from gpu_env.model.systems import LINUX, SYSTEM
from gpu_env.model.versions import major
from gpu_env.system import machine
from gpu_env.vendors.nvidia import jetson
from gpu_env.vendors.nvidia.drivers import cuda_for_driver

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_NO_DEVICE = 100


def detect_host(*, root: Path = Path("/"), must_start: bool = False) -> Host:
    """Describe this machine. A source that hangs or fails becomes a warning.

    `must_start` also tries whether the driver starts, which takes a quarter of a second or more.
    """
    nvidia = _ask_nvidia(root, must_start)
    unsupported = _unsupported(root, nvidia)
    cards = pci.cards(root)
    amd_archs = amd.archs(root)
    cuda = nvidia.cuda
    if not cuda and nvidia.driver and unsupported != jetson.TOO_OLD:
        cuda = cuda_for_driver(nvidia.driver)
    return Host(
        driver=nvidia.driver,
        cuda=cuda,
        gpus=nvidia.gpus,
        platform=machine.platform(),
        glibc=machine.glibc(),
        other_gpus=_other_gpus(cards, amd_archs),
        amd_archs=tuple(dict.fromkeys(amd_archs)),
        unsupported=unsupported,
        warnings=(*nvidia.warnings, *_unusable_gpus(nvidia, cards)),
    )


def _other_gpus(cards: list[pci.Card], amd_archs: tuple[str, ...]) -> tuple[str, ...]:
    """A sandbox may hide the PCI bus, and still show AMD's compute driver."""
    names = tuple(card.name for card in cards if card.vendor != pci.NVIDIA)
    if any(card.vendor == "AMD" for card in cards):
        return names
    return (*names, *map(amd.name_for, amd_archs))


def _ask_nvidia(root: Path, must_start: bool) -> Host:
    # An environment outlives this shell, so it must fit the GPUs that the shell hides as well.
    # It must also fit the host's own driver, and not one that another environment has brought.
    everything = without_compat(os.environ)
    everything.pop(_VISIBLE, None)
    probe = probe_driver(env=everything, root=root, must_start=must_start)
    warnings = list(_driver_troubles(probe))
    driver = probe.kernel_version or (None if probe.is_stub else probe.library_version)
    cuda = None if probe.is_stub else probe.cuda
    gpus = tuple(Gpu(device.name, device.arch) for device in probe.devices)

    # With MIG on, libcuda shows one instance and none of the other GPUs.
    if not driver or not gpus or probe.failure or any(" MIG " in gpu.name for gpu in gpus):
        smi = ask_smi(root, driver_timeout())
        warnings += smi.warnings
        driver, cuda = probe.kernel_version or smi.driver or driver, cuda or smi.cuda
        gpus = smi.gpus if len(smi.gpus) > len(gpus) else gpus
    if not gpus and not probe.timed_out:
        listed = kernel.module_gpus(root, driver_timeout())
        if listed is None:
            warnings.append("the NVIDIA kernel module timed out while listing its GPUs")
        gpus = listed or ()
    return Host(driver=driver, cuda=cuda, gpus=gpus, warnings=tuple(warnings))


def _driver_troubles(probe: DriverProbe) -> Iterator[str]:
    library = probe.library or probe.soname
    if probe.timed_out:
        yield (
            f"the driver timed out: {library} {probe.failure}; "
            f"if it is only slow, set {TIMEOUT_VARIABLE}=60"
        )
    elif probe.failure:
        yield f"the process that asked {library} {probe.failure}; run `gpu-env doctor`"
    elif probe.is_stub:
        yield f"{library} is a toolkit's stub, not a driver; run `gpu-env doctor`"
    elif probe.status not in (None, 0, _NO_DEVICE):
        yield f"the driver does not start: cuInit returned {probe.status}; run `gpu-env doctor`"
    elif probe.load_error and probe.kernel_version:
        yield f"the kernel module is loaded, but not its library: {probe.load_error}"
    elif probe.kernel_version and probe.library_version not in (None, probe.kernel_version):
        yield (
            f"{library} is version {probe.library_version}, "
            f"but the kernel module is {probe.kernel_version}"
        )


def _unusable_gpus(nvidia: Host, cards: list[pci.Card]) -> Iterator[str]:
    visible = os.environ.get(_VISIBLE, "0")
    if nvidia.gpus and visible.strip() in ("", "-1", "NoDevFiles"):
        yield f"{_VISIBLE}={visible!r} hides every GPU from programs that start here"
    if not nvidia.driver and not nvidia.cuda and any(card.vendor == pci.NVIDIA for card in cards):
        yield "there is an NVIDIA GPU on the PCI bus, but no NVIDIA driver is loaded"


def is_old_jetson(root: Path, nvidia: Host) -> bool:
    """A container may lack the file that names the release, and then the driver tells."""
    if release := kernel.read(root / "etc/nv_tegra_release"):
        return jetson.is_old_release(release)
    if "nvidia,tegra" in kernel.read(root / "proc/device-tree/compatible"):
        cuda = nvidia.cuda or cuda_for_driver(nvidia.driver or "0") or "0"
        return major(cuda) < jetson.FIRST_CUDA
    return jetson.is_too_old(nvidia)


def _unsupported(root: Path, nvidia: Host) -> str | None:
    """Why NVIDIA's wheels cannot serve this system."""
    if is_old_jetson(root, nvidia):
        return jetson.TOO_OLD
    if machine.platform() not in PLATFORMS:
        return f"NVIDIA publishes no wheels for {machine.platform()}"
    if SYSTEM == LINUX and machine.glibc() is None:
        return "its C library is musl or another that is not glibc, which NVIDIA's wheels need"
    return None

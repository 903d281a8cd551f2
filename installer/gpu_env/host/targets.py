"""The machines to install for: this one, or those that flags and files describe."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpu_env.host import amd
from gpu_env.host.descriptions.values import (
    parse_arch,
    parse_driver,
    parse_gfx,
    parse_glibc,
    parse_platform,
)
from gpu_env.host.detect import detect_host
from gpu_env.host.hostlist import hostlist
from gpu_env.model.errors import IncompleteInstallation, InputError
from gpu_env.model.host import PLATFORMS, Gpu, Host
from gpu_env.model.request import Target
from gpu_env.system import machine
from gpu_env.system.files import read_text
from gpu_env.vendors.amd.rocm import target_of
from gpu_env.vendors.nvidia import jetson
from gpu_env.vendors.nvidia.drivers import cuda_for_driver
from gpu_env.vendors.nvidia.gpu_names import gpu_named, has_arm_cpu

_FILE_LIMIT = 64_000_000  # Room for a thousand nodes of eight GPUs, with their smoke findings.
_JETPACK_UNKNOWN = "a Jetson needs JetPack 7, and this one's is not known"


def describe(target: Target, *, thorough: bool = False) -> tuple[Host, ...]:
    """One host for each different machine.

    With `thorough`, a detected one has its driver started and its OpenCL devices listed.
    """
    if target._hosts:
        return target._hosts
    flags = _read_flags(target)
    if target.files:
        return tuple(host for path in target.files for host in _read_file(path, flags))
    is_foreign = flags.platform not in ("", machine.platform())
    if flags.driver or flags.gpus or flags.amd_archs or is_foreign:
        return (_complete(flags, "the target"),)
    host = detect_host(must_start=thorough)
    if thorough:
        from gpu_env.host.opencl.devices import list_devices

        try:
            host = replace(host, opencl=list_devices())
        except IncompleteInstallation as error:
            warning = f"OpenCL was not checked, as {error.message}: {error.cause}"
            host = replace(host, warnings=(*host.warnings, warning))
    return (replace(host, glibc=flags.glibc or host.glibc),)


def with_driver(host: Host, driver: str) -> Host:
    """The same machine, after an upgrade."""
    version = parse_driver(driver)
    return replace(host, driver=version, cuda=cuda_for_driver(version))


def _read_flags(target: Target) -> Host:
    gpus, of_amd = [], {}
    for text in (part for given in target.archs for part in re.split("[,;]", given)):
        if "gfx" in text.lower():
            arch = parse_gfx(text)
            of_amd[amd.name_for(arch)] = arch
        else:
            arch = parse_arch(text)
            gpus.append(Gpu(f"sm_{arch.replace('.', '')}", arch))
    for name in (part.strip() for text in target.gpus for part in text.split(",")):
        if gfx := target_of(name):
            of_amd[name] = gfx
        else:
            gpus.append(_known_gpu(name))
    return Host(
        driver=None if target.driver is None else parse_driver(target.driver),
        gpus=tuple(dict.fromkeys(gpus)),
        other_gpus=tuple(of_amd),
        amd_archs=tuple(dict.fromkeys(of_amd.values())),
        platform="" if target.platform is None else parse_platform(target.platform),
        glibc=None if target.glibc is None else parse_glibc(target.glibc),
    )


def _known_gpu(name: str) -> Gpu:
    if not (gpu := gpu_named(name)).arch:
        raise InputError(
            f"cannot use --gpu {name[:80]!r}",
            cause="no one compute capability is known for that name",
            hint="write it as `nvidia-smi -L` does, such as 'RTX 4090', or give --arch X.Y "
            "instead; for AMD, give a target such as --arch gfx1100",
        )
    return gpu


def _read_file(path: Path, flags: Host) -> Iterator[Host]:
    from gpu_env.host.descriptions.reader import read_descriptions

    source = "standard input" if str(path) == "-" else str(path)
    text = read_text(path, what="host description", limit=_FILE_LIMIT)
    machines: dict[Host, list[Host]] = {}
    for described in read_descriptions(text, source):
        bare = replace(_overridden(described, flags), label="", warnings=())
        machines.setdefault(bare, []).append(described)
    for number, (bare, alike) in enumerate(machines.items(), 1):
        nodes = hostlist([described.label for described in alike if described.label])
        label = f"{source} ({nodes or f'machine {number}'})" if len(machines) > 1 else source
        warnings = dict.fromkeys(text for described in alike for text in described.warnings)
        yield _complete(replace(bare, warnings=tuple(warnings)), label)


def _overridden(described: Host, flags: Host) -> Host:
    """Flags win, and take with them what followed from the value that they replace."""
    if flags.driver and flags.driver != described.driver:
        described = replace(described, driver=flags.driver, cuda=None)
    if flags.platform and described.platform not in ("", flags.platform):
        described = replace(described, glibc=None, unsupported=None)
    return replace(
        described,
        gpus=flags.gpus or described.gpus,
        other_gpus=flags.other_gpus or described.other_gpus,
        amd_archs=flags.amd_archs or described.amd_archs,
        platform=flags.platform or described.platform,
        glibc=flags.glibc or described.glibc,
        assumed=tuple(key for key in described.assumed if not getattr(flags, key, None)),
    )


def _complete(described: Host, label: str) -> Host:
    """A cluster's nodes mostly share the login node's system, so that fills the gaps."""
    unsupported = described.unsupported or (
        jetson.TOO_OLD if jetson.is_too_old(described) else None
    )
    platform, glibc, assumed = described.platform, described.glibc, list(described.assumed)
    if not platform and described.gpus and all(map(has_arm_cpu, described.gpus)):
        platform = "linux-aarch64"
    if not platform:
        platform = machine.platform() if machine.platform() in PLATFORMS else PLATFORMS[0]
        assumed.append("platform")
    if glibc is None and platform == machine.platform() and not unsupported and machine.glibc():
        glibc = machine.glibc()
        assumed.append("glibc")
    cuda = described.cuda
    if cuda is None and described.driver and unsupported != jetson.TOO_OLD:
        cuda = cuda_for_driver(described.driver)
    if not (cuda or unsupported) and any(map(jetson.is_jetson, described.gpus)):
        described = replace(described, warnings=(*described.warnings, _JETPACK_UNKNOWN))
    return replace(
        described,
        cuda=cuda,
        platform=platform,
        glibc=glibc,
        label=label,
        described=bool(described.driver or described.cuda or described.gpus or described.amd_archs),
        unsupported=unsupported,
        assumed=tuple(assumed),
    )

"""The reports that issue forms ask for: `collect_env`, `deviceQuery` and `clinfo`."""

import re
from collections.abc import Iterator, Sequence

from gpu_env.host.descriptions.values import DRIVER, RELEASE
from gpu_env.model.host import Gpu, Host, OpenClDevice
from gpu_env.vendors.amd.rocm import TARGET
from gpu_env.vendors.nvidia.gpu_names import gpu_named

# Every pattern here sees lines whose runs of white space are one space.
_FLAGS = re.IGNORECASE | re.MULTILINE
_NO_NVIDIA = "this report names no NVIDIA driver or GPU; was it taken on a login node?"
_PLATFORMS = {
    "linux-aarch64": r"^(os|architecture) ?:.*aarch64",
    "linux-x86_64": r"^(os|python platform) ?:.*(x86_64)",
    "windows-x86_64": r"^os ?:.*windows|devicequery\.exe|tcc or wddm",
}


def read_forms(lines: Sequence[str]) -> Iterator[Host]:
    text = "\n".join(lines)
    for heading, read in _FORMS.items():
        # A field that each report has once tells where the next begins.
        if (count := len(re.findall(heading, text, _FLAGS))) == 1:
            yield read(text)
        elif count:
            yield from map(read, re.split(f"(?={heading})", text, flags=_FLAGS)[1:])


def _value(pattern: str, text: str, shape: re.Pattern[str] | None = None) -> str | None:
    values = re.findall(pattern, text, _FLAGS)
    return next(filter(shape.fullmatch if shape else None, values), None)


def _platform(text: str) -> str:
    return next((name for name, sign in _PLATFORMS.items() if re.search(sign, text, _FLAGS)), "")


def _collect_env(text: str) -> Host:
    """PyTorch's and vLLM's. Their "CUDA runtime version" is only that of nvcc."""
    names = re.findall(r"^(?:gpu models and configuration ?: ?)?gpu \d+: (.+)", text, _FLAGS)
    driver = _value(r"^nvidia driver version ?: ?(\S+)", text, DRIVER)
    others = re.findall(r"^gpu models and configuration ?: ?(.*\(gfx.*)", text, _FLAGS)
    return Host(
        driver=driver,
        warnings=() if driver or names else (_NO_NVIDIA,),
        gpus=tuple(gpu_named(name.partition(" (UUID")[0]) for name in names),
        platform=_platform(text),
        glibc=_value(r"^libc version ?: ?glibc-(2\.\d{1,3})$", text),
        other_gpus=tuple(others),
        amd_archs=tuple(dict.fromkeys(TARGET.findall(" ".join(others)))),
    )


def _device_query(text: str) -> Host:
    gpus = []
    parts = re.split(r'^device \d+: "(.{1,80})"', text, flags=_FLAGS)
    for name, part in zip(parts[1::2], parts[2::2], strict=True):
        arch = _value(r"capability major/minor version number: ?(\S+)", part, RELEASE)
        gpus.append(Gpu(name, arch) if arch else gpu_named(name))
    cuda = _value(r"driver version / runtime version:? (\S+)", text, RELEASE)
    return Host(cuda=cuda, gpus=tuple(gpus), platform=_platform(text))


def _clinfo(text: str) -> Host:
    """Its list of devices is followed by a part that repeats their names."""
    gpus, devices, driver = [], [], None
    text = re.split("null platform behavior", text, flags=_FLAGS)[0]
    parts = re.split(r"^(?:device name|board name:) (.{1,200})", text, flags=_FLAGS)
    for name, part in zip(parts[1::2], parts[2::2], strict=True):
        vendor = _value(r"^(?:device )?vendor:? (?!id)(.+)", part) or ""
        version = _value(r"^(?:device )?version:? (.+)", part) or ""
        kind = (_value(r"^device type:? (?:cl_device_type_)?(gpu|cpu)", part) or "gpu").lower()
        devices.append(OpenClDevice(name, vendor, kind, version))
        if "nvidia" in f"{name} {vendor}".lower():
            arch = _value(r"^compute capability \(nv\) (\S+)", part, RELEASE)
            gpus.append(Gpu(name, arch) if arch else gpu_named(name))
            driver = driver or _value(r"^driver version:? (\S+)", part, DRIVER)
    names = {gpu.name for gpu in gpus}
    return Host(
        driver=driver,
        warnings=() if gpus else (_NO_NVIDIA,),
        cuda=_value(r"^platform version:? opencl \S+ cuda (\d+\.\d)", text, RELEASE),
        gpus=tuple(gpus),
        other_gpus=tuple(
            device.name for device in devices if device.type == "gpu" and device.name not in names
        ),
        opencl=tuple(devices),
    )


_FORMS = {
    r"^pytorch version ?:": _collect_env,
    r"^detected \d+ cuda capable device": _device_query,
    r"^number of platforms": _clinfo,
}

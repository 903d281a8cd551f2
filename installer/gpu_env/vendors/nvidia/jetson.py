"""Jetson boards. From JetPack 7 on they take the same CUDA 13 wheels as other Arm machines."""

import re

from gpu_env.model.host import Gpu, Host
from gpu_env.model.versions import major

FIRST_CUDA = 13
TOO_OLD = "it is a Jetson with JetPack 6 or older, whose GPU NVIDIA's wheels do not serve"
CURE = (
    "upgrade to JetPack 7, which an Orin can have from 7.2 on, or use JetPack's own CUDA "
    "(`sudo apt install nvidia-jetpack`)"
)
OLD_DRIVER = re.compile(r"(3[0-9]|540)\.[0-9]\.[0-9]")
_GPU = re.compile(r"(?i)nvgpu|\b(jetson|orin|thor|xavier|tegra)\b")
_ARCHS = ("8.7", "11.0")
_ARCHS_WITHOUT_JETPACK_7 = ("5.3", "6.2", "7.2")
_FIRST_DRIVER, _FIRST_LINUX = 580, 38


def is_jetson(gpu: Gpu) -> bool:
    return bool(_GPU.search(gpu.name)) or gpu.arch in (*_ARCHS, *_ARCHS_WITHOUT_JETPACK_7)


def is_too_old(host: Host) -> bool:
    """By what a description says. A board of which it says too little gets the benefit."""
    if OLD_DRIVER.fullmatch(host.driver or ""):
        return True
    named = [gpu for gpu in host.gpus if _GPU.search(gpu.name)]
    if any(gpu.arch in _ARCHS_WITHOUT_JETPACK_7 or "xavier" in gpu.name.lower() for gpu in named):
        return True
    if named and host.cuda:
        return major(host.cuda) < FIRST_CUDA
    return bool(named and host.driver and major(host.driver) < _FIRST_DRIVER)


def is_old_release(text: str) -> bool:
    """`text` is that of /etc/nv_tegra_release, which starts as `# R36 (release)`."""
    release = re.match(r"# R([0-9]{1,4})\b", text)
    return bool(text) and not (release and int(release[1]) >= _FIRST_LINUX)

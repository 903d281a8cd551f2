"""`--expect-gpus`: whether the driver offers as many GPUs as the node should have."""

import os

from gpu_env.checks.health import COUNT
from gpu_env.host.detect import detect_host
from gpu_env.host.driver import probe_driver
from gpu_env.model.finding import Finding
from gpu_env.model.steps import tell_the_admin
from gpu_env.model.wording import counted

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def count_gpus(expected: int) -> Finding:
    devices = probe_driver().devices
    # CUDA lists partitions, and not all of them.
    found = len(detect_host().gpus if any(" MIG " in gpu.name for gpu in devices) else devices)
    measurements = {"found": found, "expected": expected}
    summary = f"the driver offers {counted(found, 'GPU')}"
    if found == expected:
        return Finding(COUNT, "pass", f"{summary}, as expected", measurements=measurements)
    summary += f", and {expected} should be there"
    if _VISIBLE in os.environ:
        summary += f"; {_VISIBLE} is {os.environ[_VISIBLE]!r}"
    fix = tell_the_admin("compare `nvidia-smi -L` with `lspci`, and look for `Xid` in `dmesg`")
    return Finding(COUNT, "fail", summary, fix, measurements=measurements)

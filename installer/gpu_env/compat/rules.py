"""What NVIDIA's forward-compatibility driver does for a host, as far as a description shows.

The last word is each node's, which tries it: see `choice.py`.
The branches that each version serves are in the manifests.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpu_env.compat import COMPAT
from gpu_env.model.host import Host
from gpu_env.model.plan import Plan, Wheel
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.vendors.nvidia.drivers import cuda_for_driver

# The brands on which it answers 804. People also write "RTX 4090" without its "GeForce".
_CONSUMER = re.compile(
    r"\b(GeForce|TITAN|NVS|GTX?[ _-]?[0-9]|MX ?[0-9]|RTX[ _-]?[2-9]0[5-9]0)", re.IGNORECASE
)
_WORKSTATION = re.compile(r"\b(Quadro|RTX|T[0-9]{3,4}\b)(?!.*Server)", re.IGNORECASE)


def is_consumer(gpu_name: str) -> bool:
    return bool(_CONSUMER.search(gpu_name))


def is_workstation(gpu_name: str) -> bool:
    """NVIDIA supports it on only some of these."""
    return bool(_WORKSTATION.search(gpu_name))


def barrier(compat: Wheel, host: Host) -> str | None:
    """Why a host cannot use this driver. What is not known about the host does not count."""
    for gpu in host.gpus:
        if is_consumer(gpu.name):
            return f"{gpu.name} cannot use compat, which is for data-centre GPUs (error 804)"
    branches = compat.driver_branches
    if host.driver and branches and str(major(host.driver)) not in branches:
        return (
            f"compat {compat.version} serves driver branches {listed(branches)}, "
            f"and not driver {host.driver} (error 803)"
        )
    return None


def cuda_of(compat: Wheel) -> str | None:
    return cuda_for_driver(compat.version)


def is_used(compat: Wheel | None, cuda: str | None, host: Host) -> bool:
    if not (compat and cuda and host.cuda):
        return False
    return numbers(host.cuda) < numbers(cuda) and not barrier(compat, host)


def as_seen(compat: Wheel | None, cuda: str | None, host: Host) -> Host:
    """The host as programs find it, in an environment of this CUDA that holds `compat`."""
    if compat and is_used(compat, cuda, host):
        return replace(host, driver=compat.version, cuda=cuda_of(compat))
    return host


def seen_by(plan: Plan, host: Host) -> Host:
    return as_seen(plan.wheel(COMPAT), plan.cuda, host)


def is_used_by_any(plan: Plan, hosts: Sequence[Host]) -> bool:
    return any(is_used(plan.wheel(COMPAT), plan.cuda, host) for host in hosts)


def left_out(plan: Plan) -> Plan:
    """The plan as it is for a node on which its compat does not start."""
    return replace(plan, wheels=tuple(w for w in plan.wheels if w.component != COMPAT))


def cautions(plan: Plan, hosts: Sequence[Host]) -> list[str]:
    if not (compat := plan.wheel(COMPAT)):
        return []
    users = [host for host in hosts if is_used(compat, plan.cuda, host)]
    if not users:
        if all(host.cuda and numbers(host.cuda) >= numbers(plan.cuda or "0") for host in hosts):
            return ["compat is included, but only a node with an older driver will use it"]
        return []
    unsure = [gpu.name for host in users for gpu in host.gpus if is_workstation(gpu.name)]
    if any(all(gpu.name.startswith("sm_") for gpu in host.gpus) for host in users):
        unsure.append("its GPU")  # No more than --arch is known.
    if not unsure:
        return []
    return [
        "compat starts on data-centre GPUs and on some workstation cards, never on a GeForce; "
        f"run `gpu-env smoke` on the node to see whether {listed(dict.fromkeys(unsure))} can use it"
    ]

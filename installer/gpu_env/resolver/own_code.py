"""Whether the kernels and the runtime that a program brings run on a host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpu_env.model.binary import GpuCode
from gpu_env.model.host import Host
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.resolver import fit
from gpu_env.vendors.nvidia.architectures import cubin_serves, ptx_serves

DRIVER, GPU = "driver-too-old", "gpu-unsupported"


@dataclass(frozen=True)
class Obstacle:
    id: str
    text: str
    code: GpuCode


def obstacles(codes: Sequence[GpuCode], host: Host) -> Iterator[Obstacle]:
    """Those that no driver would cure come first."""
    later = []
    for code in codes:
        if code.cuda and host.cuda and major(host.cuda) < major(code.cuda):
            built = f"{code.source} is built for CUDA {code.cuda}"
            text = f"{built}, and {host.driver_name} supports CUDA {host.cuda} (error 35)"
            later.append(Obstacle(DRIVER, text, code))
        for gpu in dict.fromkeys(host.gpus) if code.cubins or code.ptx else ():
            if not gpu.arch or any(cubin_serves(arch, gpu.arch) for arch in code.cubins):
                continue
            if not any(ptx_serves(arch, gpu.arch) for arch in code.ptx):
                held = listed(dict.fromkeys([*code.cubins, *code.ptx]))
                text = f"{code.source} has kernels for {held}, and none for {fit.gpu_name(gpu)}"
                yield Obstacle(GPU, f"{text} (error 209)", code)
            elif code.ptx_cuda and host.cuda and numbers(host.cuda) < numbers(code.ptx_cuda):
                text = (
                    f"{code.source} has only CUDA {code.ptx_cuda}'s PTX for {fit.gpu_name(gpu)}, "
                    f"and {host.driver_name} compiles PTX only up to CUDA {host.cuda} (error 222)"
                )
                later.append(Obstacle(DRIVER, text, code))
    yield from later


def problems(codes: Sequence[GpuCode], hosts: Sequence[Host], *, certain: bool = True) -> list[str]:
    wanted = [code for code in codes if code.certain == certain]
    return [
        fit.on(host, hosts, obstacle.text) for host in hosts for obstacle in obstacles(wanted, host)
    ]

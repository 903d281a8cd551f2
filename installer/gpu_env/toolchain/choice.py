"""Whether the host's compiler will do for an `nvcc`, and what to say of a plan's compiler."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from gpu_env.model.host import Host
from gpu_env.model.plan import Plan
from gpu_env.model.systems import has
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.vendors.nvidia import static
from gpu_env.vendors.nvidia.host_compilers import Accepted, accepted_by
from gpu_env.vendors.nvidia.projects import FIRST_WHEEL_WITH_NVCC


@dataclass(frozen=True)
class Gcc:
    name: str
    path: str | None = None
    major: int | None = None
    """None where it is no gcc that can read C++ and its standard headers."""
    glibc: str | None = None
    """That of the headers which it reads."""


@dataclass(frozen=True)
class Builder:
    """The machine that gpu-env runs on, as a place to build."""

    platform: str
    glibc: str | None
    compilers: tuple[Gcc, ...]


def lacks_gcc(plan: Plan) -> bool:
    return bool(plan.wheel("compiler") and not plan.wheel("gcc"))


def why_gcc(cuda: str, hosts: Sequence[Host], builder: Builder, oldest_gcc: int = 0) -> str | None:
    """Why `nvcc` needs our gcc, or None where the host's will do.

    A target with this machine's platform and glibc is taken to share its compiler, as the nodes
    of a cluster do.
    """
    for host in hosts:
        if (host.platform, host.glibc) != (builder.platform, builder.glibc):
            return f"{host.label} has another system than this host, so its compiler is unknown"
    accepted = accepted_by(cuda)
    for gcc in builder.compilers:
        if fault := _fault(gcc, cuda, accepted):
            return fault
        if gcc.major and gcc.major < oldest_gcc:
            return f"{gcc.path} is gcc {gcc.major}, and the build needs {oldest_gcc} or later"
    return None


def _fault(gcc: Gcc, cuda: str, accepted: Accepted | None) -> str | None:
    if gcc.path is None:
        return f"this host has no {gcc.name} on PATH"
    if gcc.major is None:
        return f"{gcc.path} is no gcc that can compile C++"
    if accepted is None:
        return None
    if not accepted.oldest_gcc <= gcc.major <= accepted.newest_gcc:
        return (
            f"{gcc.path} is gcc {gcc.major}, and nvcc {cuda} accepts "
            f"{accepted.oldest_gcc} to {accepted.newest_gcc}"
        )
    if gcc.glibc and accepted.bad_glibc and numbers(gcc.glibc) >= numbers(accepted.bad_glibc):
        return f"the headers of this host's glibc {gcc.glibc} break nvcc {cuda}"
    return None


def cautions(plan: Plan, asked: Collection[str], offered: Collection[str]) -> Iterator[str]:
    """`asked` are the components that the user named, and `offered` those of the plan's kind."""
    if not plan.cuda:
        return
    compiler = plan.wheel("compiler")
    if (
        "nvcc" in asked
        and has("compiler")
        and not compiler
        and major(plan.cuda) < FIRST_WHEEL_WITH_NVCC
    ):
        where = "" if "compiler" in offered else ", in a kind that offers it"
        yield (
            f"the nvcc wheel of {plan.kind} holds ptxas and libdevice, but no nvcc: "
            f"`--with compiler` gives one{where}"
        )
    if gaps := static.gaps(plan.versions, plan.usual):
        yield f"{plan.kind} has no static build of {listed(gaps, 'or')}"
    if compiler and compiler.name.startswith("cuda-driver-dev"):
        release = ".".join(compiler.version.split(".")[:2])
        if release != plan.cuda:
            yield (
                f"nvcc is {plan.cuda}, but its libcuda stub is from CUDA {release}, "
                "so -lcuda cannot link the driver calls that are newer"
            )

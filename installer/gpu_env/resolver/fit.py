"""Whether wheels run on a host, in words that its user can act on."""

from collections.abc import Sequence

from gpu_env.compat import COMPAT
from gpu_env.compat import rules as compat
from gpu_env.model.host import Gpu, Host
from gpu_env.model.plan import Plan, Support, Wheel
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.vendors.nvidia import architectures, drivers, jetson

_MOST_NAMED = 3


def misfit(plan: Plan, host: Host) -> str | None:
    """Why a plan cannot run on a host. What is not known about the host does not count."""
    if not plan.wheels:
        return None
    if host.platform != plan.platform:
        return f"these wheels are for {plan.platform}, not {host.platform}"
    subject, newer = f"this {plan.kind}", plan.wheel(COMPAT)
    return host.unsupported or obstacle(subject, plan.support, plan.cuda, host, newer)


def obstacle(
    subject: str, support: Support, cuda: str | None, host: Host, newer: Wheel | None = None
) -> str | None:
    """Why `subject`, a toolkit or one of its wheels, cannot run on a host.

    `newer` is the forward-compatibility driver that comes with it.
    """
    if cuda and has_only_amd(host):
        return f"{subject} needs an NVIDIA GPU, and {host.label} has only AMD's"
    is_on_arm = host.platform == "linux-aarch64"
    if (
        cuda
        and major(cuda) < jetson.FIRST_CUDA
        and is_on_arm
        and any(map(jetson.is_jetson, host.gpus))
    ):
        return f"{subject} does not serve a Jetson, which needs CUDA {jetson.FIRST_CUDA}"
    for gpu in host.gpus:
        if gpu.arch and support.archs and not architectures.includes(support.archs, gpu.arch):
            return _wrong_gpu(subject, support.archs, gpu.name, gpu.arch)
    if _driver_too_old(support.min_driver, cuda, compat.as_seen(newer, cuda, host)):
        has = f"supports CUDA {host.cuda}" if host.cuda else "is too old"
        needed = f"driver {support.min_driver}" if support.min_driver else f"one for CUDA {cuda}"
        reason = f"{host.driver_name} {has}; {subject} needs {needed} or newer"
        barrier = newer and compat.barrier(newer, host)
        return f"{reason}, and {barrier}" if barrier else reason
    if host.glibc and support.glibc and numbers(host.glibc) < numbers(support.glibc):
        guess = " if it is like this host (see --glibc)" if "glibc" in host.assumed else ""
        return (
            f"the operating system has glibc {host.glibc}{guess}, "
            f"and {subject} needs glibc {support.glibc} or newer"
        )
    return None


def _wrong_gpu(subject: str, archs: Sequence[str], name: str, arch: str) -> str:
    if numbers(arch) < min(map(numbers, archs)):
        verdict = "too old for"
    elif numbers(arch) > max(map(numbers, archs)):
        verdict = "too new for"
    else:
        verdict = "not supported by"
    return (
        f"{gpu_name(Gpu(name, arch))} is {verdict} {subject}, "
        f"which runs on {architectures.spans(archs)}"
    )


def gpu_name(gpu: Gpu) -> str:
    if gpu.arch and gpu.arch not in gpu.name:
        return f"{gpu.name} (compute capability {gpu.arch})"
    return gpu.name


def _driver_too_old(floor: str | None, cuda: str | None, host: Host) -> bool:
    if cuda and host.cuda and major(host.cuda) < major(cuda):
        return True
    if floor is None or host.driver is None:
        return False
    # What a driver says of itself beats what its branch would suggest.
    if major(host.driver) < major(floor) and cuda and host.cuda:
        return numbers(host.cuda) < numbers(cuda)
    driver = numbers(host.driver.removesuffix(".00"))  # A Jetson Thor gives only its branch.
    return driver < numbers(floor)[: len(driver)]


def has_only_amd(host: Host) -> bool:
    """Only a described one counts: this machine may be installing for another."""
    return host.described and bool(host.amd_archs) and not (host.driver or host.cuda or host.gpus)


def any_driver(hosts: Sequence[Host]) -> bool:
    return any(host.driver or host.cuda for host in hosts)


def behind(plan: Plan, hosts: Sequence[Host]) -> list[Host]:
    """The hosts that need minor-version compatibility for this plan, oldest driver first."""
    cuda, hosts = plan.cuda, [compat.seen_by(plan, host) for host in hosts]
    older = [host for host in hosts if cuda and host.cuda and numbers(host.cuda) < numbers(cuda)]
    return sorted(older, key=lambda host: numbers(host.cuda or "0"))


def on(host: Host, hosts: Sequence[Host], text: str) -> str:
    """Say which host a sentence is about, where there are several."""
    return (
        f"on {host.label}, {text}"
        if len(hosts) > 1 and not text.startswith(f"{host.label} is ")
        else text
    )


def named(hosts: Sequence[Host]) -> str:
    if len(hosts) > _MOST_NAMED:
        return f"the {len(hosts):,} targets"
    return listed(dict.fromkeys(host.label for host in hosts))


def forced(plan: Plan, problem: str) -> str:
    return f"{plan.kind} does not fit, and is taken only because of --force: {problem}"


def cautions(plan: Plan, hosts: Sequence[Host], reach: Sequence[str] = ()) -> tuple[str, ...]:
    """What a user should know about a plan that does run on these hosts.

    `reach` is the GPUs for which its kind has wheels, be they other ones.
    """
    notes = [warning for host in hosts for warning in host.warnings]
    if plan.traits.has_cuda:
        notes += _old_driver(plan, hosts) + _unknown_driver(plan, hosts)
        notes += compat.cautions(plan, hosts)
        notes += _unknown_gpu(plan, hosts, reach)
    notes += _unknown_glibc(plan, hosts)
    return tuple(dict.fromkeys(notes))


def _old_driver(plan: Plan, hosts: Sequence[Host]) -> list[str]:
    return [
        on(
            host,
            hosts,
            f"CUDA {plan.cuda} is newer than the driver's CUDA {host.cuda}. Its libraries work "
            "(minor-version compatibility), but a program that has only PTX code for this GPU "
            "fails with error 222",
        )
        for host in behind(plan, hosts)[:1]
        if not misfit(plan, host)
    ]


def _unknown_driver(plan: Plan, hosts: Sequence[Host]) -> list[str]:
    floor = plan.support.min_driver
    if not floor or any_driver(hosts):
        return []
    return [
        f"{plan.kind} needs NVIDIA driver {floor} or newer, and no driver is known for "
        f"{named(hosts)}; check the GPU machine's with --for FILE or --driver VERSION"
    ]


def unchecked_gpus(hosts: Sequence[Host]) -> list[str]:
    """The GPUs of unknown architecture. A driver with no GPU listed implies one."""
    names = [gpu.name for host in hosts for gpu in host.gpus if gpu.arch is None]
    names += ["the GPU" for host in hosts if (host.driver or host.cuda) and not host.gpus]
    return list(dict.fromkeys(names))


def chances(plan: Plan, hosts: Sequence[Host]) -> int:
    """How many of the capabilities that an unknown GPU may have a plan serves."""
    oldest = {drivers.oldest_arch(host.driver) for host in hosts if unchecked_gpus([host])}
    served = plan.support.archs or architectures.KNOWN
    return sum(numbers(arch) >= numbers(floor) for floor in oldest for arch in served)


def _unknown_gpu(plan: Plan, hosts: Sequence[Host], reach: Sequence[str]) -> list[str]:
    names, archs = unchecked_gpus(hosts), plan.support.archs
    if not (names and archs and architectures.KNOWN.difference(archs)):
        return []
    if dropped := architectures.KNOWN.difference(archs, reach):
        risk = f"{plan.kind} does not run on {architectures.generations(dropped)}"
    else:
        served = architectures.spans(archs)
        risk = f"these wheels of {plan.kind} run only on compute capability {served}"
    notes = [
        f"the architecture of {listed(names)} is unknown, and {risk}; check it with --arch X.Y"
    ]
    if others := set(reach).difference(archs):
        notes.append(
            f"a GPU of compute capability {architectures.spans(others)} needs other wheels "
            f"of {plan.kind}, which --arch selects"
        )
    return notes


def _unknown_glibc(plan: Plan, hosts: Sequence[Host]) -> list[str]:
    unknown = [host for host in hosts if host.glibc is None and not host.unsupported]
    if not (unknown and plan.support.glibc):
        return []
    return [
        f"{plan.kind} needs glibc {plan.support.glibc} or newer, and the glibc of "
        f"{named(unknown)} is unknown; check it with --glibc VERSION"
    ]

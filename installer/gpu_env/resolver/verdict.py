"""Whether a plan serves some requirements on some hosts. Every command asks here."""

from collections.abc import Iterator, Sequence

from gpu_env.compat import rules as compat
from gpu_env.model.host import Host
from gpu_env.model.plan import NO_KIND, Plan, Wheel
from gpu_env.model.requirements import Requirements
from gpu_env.model.versions import major
from gpu_env.model.wording import listed
from gpu_env.resolver import bounds, fit, own_code
from gpu_env.vendors.nvidia import sonames, symbols
from gpu_env.vendors.nvidia.components import title_of


def unmet(plan: Plan, requirements: Requirements, hosts: Sequence[Host]) -> list[str]:
    """Each reason why the plan does not serve, the root cause first. Empty where it does."""
    reasons = list(of_toolkit(plan.kind, plan.cuda, requirements)) if plan.kind != NO_KIND else []
    absent = requirements.components.difference(plan.versions)
    if requirements.with_default:
        absent = absent.union(plan.lacking)
    if absent or (plan.kind == NO_KIND and requirements.with_default):
        reasons.append(f"the environment lacks {listed(sorted(absent)) or 'CUDA'}")
    for wheels in plan.components.values():
        reasons += of_component(wheels, requirements)
    for host in hosts:
        if reason := fit.misfit(plan, host):
            reasons.append(fit.on(host, hosts, reason))
    seen = [compat.seen_by(plan, host) for host in hosts]
    return reasons + own_code.problems(requirements.code, seen)


def of_toolkit(kind: str, cuda: str | None, requirements: Requirements) -> Iterator[str]:
    """The part of `unmet` that needs no wheel to be chosen."""
    has = f"is CUDA {cuda}" if cuda else "holds no CUDA"
    if requirements.kind not in (None, kind):
        yield f"{requirements.kind} is asked for, but the environment is {kind}"
    if requirements.cuda_major not in (None, major(cuda or "0")):
        yield f"{requirements.cuda_user} needs CUDA {requirements.cuda_major}, and {kind} {has}"
    if bound := bounds.broken(requirements, None, cuda or "0"):
        yield f"{bound.source}, and {kind} {has}"


def of_component(wheels: Sequence[Wheel], requirements: Requirements) -> Iterator[str]:
    """The part of `unmet` that is about the files of one component."""
    component, version = wheels[0].component, wheels[0].version
    subject = f"{title_of(component)} {version}"
    if component == "cudnn" and requirements.cudnn_major not in (None, major(version)):
        yield f"cuDNN {requirements.cudnn_major} is needed, but the environment has {subject}"
    if bound := bounds.broken(requirements, component, version):
        yield f"{bound.source}, which rules out {subject}"
    held = {library for wheel in wheels for library in wheel.libraries}
    names = sorted(requirements.libraries - held)
    if missing := [name for name in names if sonames.component_of(name) == component]:
        yield f"the program needs {listed(missing)}, which {subject} lacks"
    for symbol in requirements.symbols:
        if symbol.library in held and symbols.absent(symbol.library, version, [symbol.name]):
            yield f"{symbol.importer} needs {symbol.name}, which {subject} lacks"
            break


def cautions(
    plan: Plan, requirements: Requirements, hosts: Sequence[Host], reach: Sequence[str] = ()
) -> tuple[str, ...]:
    """What a user should know about a plan that serves, be it new, installed or locked.

    `reach` is the GPUs for which its kind has wheels, be they other ones.
    """
    notes = list(requirements.notes)
    if plan.kind != NO_KIND:
        notes += [*fit.cautions(plan, hosts, reach), *bounds.unpinned(plan, requirements)]
    seen = [compat.seen_by(plan, host) for host in hosts]
    return (*notes, *own_code.problems(requirements.code, seen, certain=False))

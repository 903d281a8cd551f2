"""Hosts and manifests in, a plan out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog, Manifest
from gpu_env.model.plan import Plan, Rejection
from gpu_env.model.request import Choice, Needs
from gpu_env.model.versions import numbers
from gpu_env.pure import architectures, fit, resolver_errors
from gpu_env.pure.resolver_request import AUTO, Request, find_kind, make_request
from gpu_env.pure.resolver_wheels import Attempt, attempt
from gpu_env.pure.wording import listed

_NO_NEEDS = Needs()
_OPENCL = "opencl"
_WITHOUT_CUDA = {
    "opencl": "uses the machine's own OpenCL drivers, if it has any; no CUDA",
    "cpu": "computes on the CPU, through OpenCL; no GPU and no CUDA",
}


def resolve(
    catalog: Catalog, hosts: Sequence[Host], choice: Choice, needs: Needs = _NO_NEEDS
) -> Plan:
    """Choose wheels that run on every host. Raises NoFitError or InputError."""
    named = None if choice.kind.strip().lower() == AUTO else find_kind(catalog, choice.kind)
    request = make_request(catalog, named, choice, needs)
    resolver_errors.check_one_platform(hosts)
    if named:
        plan = _take(catalog, named, hosts, request, force=choice.force)
    else:
        plan = _pick(catalog, hosts, request)
    warnings = [*plan.warnings, *fit.cautions(plan, hosts)]
    if choice.cudnn and not plan.wheel("cudnn"):
        warnings.append(f"--cudnn {choice.cudnn} has no effect, since cuDNN is not in the plan")
    return replace(plan, aliases=dict(needs.aliases), warnings=tuple(warnings))


@dataclass(frozen=True)
class Verdict:
    kind: str
    cuda: str | None
    fits: bool
    reason: str


def survey(catalog: Catalog, hosts: Sequence[Host]) -> list[Verdict]:
    """Whether each kind, with its default components, would install for these hosts."""
    resolver_errors.check_one_platform(hosts)
    others = [manifest for manifest in catalog.values() if manifest.family != "cuda"]
    verdicts = []
    for manifest in (*_cuda_kinds(catalog), *others):
        tried = attempt(manifest, hosts, Request())
        reason = _how_well(tried.plan, hosts) if tried.fits else tried.problems[0]
        verdicts.append(Verdict(manifest.kind, manifest.cuda, tried.fits, reason))
    return verdicts


def _how_well(plan: Plan, hosts: Sequence[Host]) -> str:
    if plan.family in _WITHOUT_CUDA:
        return _WITHOUT_CUDA[plan.family]
    if older := fit.behind(plan.cuda, hosts):
        return f"runs under minor-version compatibility: the driver supports CUDA {older[0].cuda}"
    if not any(host.driver or host.cuda for host in hosts):
        floor = plan.support.min_driver
        return "no driver to check against" + (f"; needs {floor} or newer" if floor else "")
    if fit.unchecked_gpus(hosts) and plan.support.archs:
        runs_on = architectures.spans(plan.support.archs)
        return f"the driver supports it in full; the GPU was not checked, and must be {runs_on}"
    return "the driver and the GPU support it in full"


def _cuda_kinds(catalog: Catalog) -> list[Manifest]:
    kinds = [manifest for manifest in catalog.values() if manifest.family == "cuda"]
    return sorted(kinds, key=lambda manifest: numbers(manifest.cuda or "0"))


def _best(attempts: Sequence[Attempt], hosts: Sequence[Host]) -> Plan | None:
    """The newest that every driver supports in full, else the oldest that runs at all."""
    fitting = [tried.plan for tried in attempts if tried.fits]
    full = [plan for plan in fitting if not fit.behind(plan.cuda, hosts)]
    if full:
        return full[-1]
    oldest = [plan for plan in fitting if plan.cuda == fitting[0].cuda]
    return oldest[-1] if oldest else None


def _take(
    catalog: Catalog, manifest: Manifest, hosts: Sequence[Host], request: Request, *, force: bool
) -> Plan:
    tried = attempt(manifest, hosts, request)
    kind = manifest.kind
    if tried.fits:
        return replace(tried.plan, reason=f"{kind} was asked for, and nothing known rules it out")
    asked = {*request.components, *(["cudnn"] if request.cudnn_major else [])}
    can_force = bool(tried.plan.wheels) and asked.isdisjoint(tried.absent)
    if force and can_force:
        warning = fit.forced(tried.plan, tried.problems[0])
        return replace(tried.plan, reason=f"{kind} was forced", warnings=(warning,))

    kinds = _cuda_kinds(catalog)
    if best := _best([attempt(other, hosts, request) for other in kinds], hosts):
        hint = f"use `--kind {best.kind}`, which fits"
    elif _too_exotic(kinds, hosts):
        hint = f"no CUDA kind supports this GPU: use `--kind {_OPENCL}`"
    else:
        hint = resolver_errors.no_kind(kinds, hosts, request).hint
    if can_force:
        hint += f"; `--force` takes {kind} anyway"
        hint += f", without {listed(tried.absent)}" if tried.absent else ""
    raise NoFitError(f"{kind} cannot run on {fit.named(hosts)}", cause=tried.problems[0], hint=hint)


def _pick(catalog: Catalog, hosts: Sequence[Host], request: Request) -> Plan:
    kinds = _cuda_kinds(catalog)
    attempts = [attempt(manifest, hosts, request) for manifest in kinds]
    exotic = _too_exotic(kinds, hosts)
    if exotic and request == Request() and _OPENCL in catalog:
        reason = f"no CUDA kind supports {listed(exotic)}, so it is used through OpenCL"
        return replace(
            attempt(catalog[_OPENCL], hosts, request).plan,
            reason=reason,
            warnings=(f"{reason}: programs that need CUDA will not run",),
            rejected=tuple(
                Rejection(tried.plan.kind, (*tried.problems, "CUDA needs an NVIDIA GPU")[0])
                for tried in attempts
            ),
        )
    if not any(host.driver or host.cuda or (host.described and host.gpus) for host in hosts):
        example = next((tried for tried in attempts if tried.fits), attempts[0])
        raise resolver_errors.no_driver(hosts, example.plan.kind)
    best = _best(attempts, hosts)
    if best is None:
        raise resolver_errors.no_kind(kinds, hosts, request)
    rejected = [
        Rejection(tried.plan.kind, _why_not(tried, best, hosts))
        for tried in reversed(attempts)
        if tried.plan is not best
    ]
    return replace(best, reason=_why(best, hosts), rejected=tuple(rejected))


def _too_exotic(kinds: Sequence[Manifest], hosts: Sequence[Host]) -> list[str]:
    """The names of the GPUs, where we know that CUDA supports none of them."""
    served = architectures.served_by(tuple({arch for m in kinds for arch in m.archs}))
    gpus = [gpu for host in hosts for gpu in host.gpus]
    usable = any(gpu.arch and architectures.includes(served, gpu.arch) for gpu in gpus)
    if usable or fit.unchecked_gpus(hosts):
        return []
    others = [name for host in hosts for name in host.other_gpus]
    return list(dict.fromkeys([*map(fit.gpu_name, gpus), *others]))


def _why(plan: Plan, hosts: Sequence[Host]) -> str:
    where = fit.named(hosts)
    if fit.behind(plan.cuda, hosts):
        return (
            f"every kind that fits {where} is newer than the driver, "
            f"and {plan.kind} is the oldest of them"
        )
    supported = [host.cuda for host in hosts if host.cuda]
    limit = f" within the driver's CUDA {min(supported, key=numbers)}" if supported else ""
    return f"{plan.kind} is the newest kind{limit} that fits {where}"


def _why_not(tried: Attempt, best: Plan, hosts: Sequence[Host]) -> str:
    if tried.problems:
        return tried.problems[0]
    if older := fit.behind(tried.plan.cuda, hosts):
        return (
            f"CUDA {tried.plan.cuda} is newer than the driver's {older[0].cuda}, so it would "
            f"need minor-version compatibility; {best.kind} is safer"
        )
    order = "is the site's own" if best.cuda == tried.plan.cuda else "is newer"
    return f"it fits too, but {best.kind} {order}"

"""Hosts and manifests in, a plan out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gpu_env.compat import COMPAT
from gpu_env.compat import rules as compat
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog, Manifest
from gpu_env.model.plan import Plan, Rejection
from gpu_env.model.request import Choice
from gpu_env.model.requirements import WHOLE_KIND, BuildsDoNotFit, Requirements
from gpu_env.model.steps import otherwise
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.resolver import bounds, fit, own_code, ranking, refusals, verdict
from gpu_env.resolver.options import AUTO, with_options
from gpu_env.resolver.wheels import Attempt, attempt, reach
from gpu_env.vendors.nvidia import architectures

_OPENCL = "opencl"


def resolve(
    catalog: Catalog, hosts: Sequence[Host], choice: Choice, program: Requirements = WHOLE_KIND
) -> Plan:
    """Choose wheels that run on every host. Raises NoFitError or InputError."""
    try:
        return _resolve(catalog, hosts, choice, program)
    except NoFitError as refusal:
        if program.least:
            with suppress(NoFitError):
                least = _resolve(catalog, hosts, choice, program.least)
                note = f"taking only the libraries that the program lacks, because {refusal.cause}"
                return replace(least, warnings=(note, *least.warnings))
        if COMPAT in map(str.lower, (*choice.only, *choice.extras)):
            _blame_compat(refusal, catalog, hosts, choice, program)
        elif plan := plan_with_compat(catalog, hosts, choice, program):
            gain = f"{plan.kind} runs on a data-centre GPU with this driver"
            refusal.hint = otherwise(f"add `--with {COMPAT}`, and {gain}", refusal.steps)
        is_of_builds = choice.kind.lower() == AUTO or own_code.problems(program.code, hosts)
        if program.swap and is_of_builds:
            misfit = BuildsDoNotFit(refusal.message, cause=refusal.cause, hint=refusal.steps)
            misfit.swap = program.swap
            raise misfit from None
        raise


def plan_with_compat(
    catalog: Catalog, hosts: Sequence[Host], choice: Choice, program: Requirements = WHOLE_KIND
) -> Plan | None:
    """The plan that `--with compat` would give, where it fits and some host would use compat."""
    choice = replace(choice, extras=(*choice.extras, COMPAT), force=False)
    try:
        plan = _resolve(catalog, hosts, choice, program)
    except (NoFitError, InputError):
        return None
    return plan if compat.is_used_by_any(plan, hosts) else None


def _blame_compat(
    refusal: NoFitError,
    catalog: Catalog,
    hosts: Sequence[Host],
    choice: Choice,
    program: Requirements,
) -> None:
    """Where the same request is served without compat, say so."""
    only, extras = (
        tuple(name for name in names if name.lower() != COMPAT)
        for names in (choice.only, choice.extras)
    )
    with suppress(NoFitError):
        plan = _resolve(catalog, hosts, replace(choice, only=only, extras=extras), program)
        refusal.hint = (
            f"leave out {COMPAT}, since {plan.kind} fits without it; to serve other nodes too, "
            "describe them with `--for FILE`"
        )


def _resolve(
    catalog: Catalog, hosts: Sequence[Host], choice: Choice, program: Requirements
) -> Plan:
    requirements = with_options(catalog, choice, program)
    refusals.check_one_platform(hosts)

    def best(requirements: Requirements, *, force: bool) -> Plan:
        if requirements.kind:
            return _take(catalog, catalog[requirements.kind], hosts, requirements, force=force)
        return _pick(catalog, hosts, requirements)

    plan = best(requirements, force=choice.force)
    if bounds.unpinned(plan, requirements):
        with suppress(NoFitError):
            plan = best(replace(requirements, exact_pins=True), force=False)
    others = reach(catalog[plan.kind], hosts, requirements) if fit.unchecked_gpus(hosts) else ()
    warnings = [*plan.warnings, *verdict.cautions(plan, requirements, hosts, others)]
    if choice.cudnn and not plan.wheel("cudnn"):
        warnings.append(f"--cudnn {choice.cudnn} has no effect, since cuDNN is not in the plan")
    return replace(plan, aliases=dict(program.aliases), warnings=tuple(warnings))


def cuda_kinds(catalog: Catalog) -> list[Manifest]:
    kinds = [manifest for manifest in catalog.values() if manifest.traits.has_cuda]
    return sorted(kinds, key=lambda manifest: numbers(manifest.cuda or "0"))


def _best(
    attempts: Sequence[Attempt], hosts: Sequence[Host], requirements: Requirements
) -> Plan | None:
    return ranking.best((tried.plan for tried in attempts if tried.fits), requirements, hosts)


def _take(
    catalog: Catalog,
    manifest: Manifest,
    hosts: Sequence[Host],
    requirements: Requirements,
    *,
    force: bool,
) -> Plan:
    tried = attempt(manifest, hosts, requirements)
    kind = manifest.kind
    if tried.fits:
        return replace(tried.plan, reason=_using(tried.plan, hosts))
    asked = {*requirements.components, *(["cudnn"] if requirements.cudnn_major else [])}
    can_force = bool(tried.plan.wheels) and asked.isdisjoint(tried.absent)
    if force and can_force:
        warning = fit.forced(tried.plan, tried.problems[0])
        return replace(tried.plan, reason=f"Using {kind}, because of --force.", warnings=(warning,))

    hint = _instead(cuda_kinds(catalog), manifest, hosts, replace(requirements, kind=None))
    if can_force:
        hint += f"; `--force` takes {kind} anyway"
        hint += f", without {listed(tried.absent)}" if tried.absent else ""
    message = f"{kind} cannot run on {fit.named(hosts)}"
    if len(tried.absent) == len(tried.problems):
        message = f"{kind} lacks a component that is needed"
    raise NoFitError(message, cause=tried.problems[0], hint=hint)


def _using(plan: Plan, hosts: Sequence[Host]) -> str:
    """Announce a named kind. It is said to fit only the drivers that are known."""
    if not plan.cuda:
        return f"Using {plan.kind}."
    using = f"Using {plan.kind} (CUDA {plan.cuda})"
    if branches := sorted({major(host.driver) for host in hosts if host.driver}):
        noun = "driver" if len(branches) == 1 else "drivers"
        return f"{using}, which fits {noun} {listed(map(str, branches))}{_through(plan, hosts)}."
    if fit.any_driver(hosts):
        return f"{using}, which fits the driver."
    return f"{using}."


def _through(plan: Plan, hosts: Sequence[Host]) -> str:
    used = compat.is_used_by_any(plan, hosts)
    return " through NVIDIA's forward-compatibility driver" if used else ""


def _instead(
    kinds: Sequence[Manifest], refused: Manifest, hosts: Sequence[Host], requirements: Requirements
) -> str:
    if not refused.traits.has_cuda:
        return "`gpu-env kinds` shows what fits, and `gpu-env resolve` what a kind holds"
    attempts = [attempt(manifest, hosts, requirements) for manifest in kinds]
    fitting = [place for place, tried in enumerate(attempts) if tried.fits]
    if fitting and not fit.any_driver(hosts):
        nearest = min(fitting, key=lambda place: abs(place - kinds.index(refused)))
        return f"use `--kind {kinds[nearest].kind}`, the nearest kind that may fit"
    if best := _best(attempts, hosts, requirements):
        return f"use `--kind {best.kind}`, which fits"
    if _too_exotic(kinds, hosts):
        return f"no CUDA kind supports this GPU: use `--kind {_OPENCL}`"
    return refusals.no_kind(kinds, hosts, requirements).hint


def _pick(catalog: Catalog, hosts: Sequence[Host], requirements: Requirements) -> Plan:
    kinds = cuda_kinds(catalog)
    attempts = [attempt(manifest, hosts, requirements) for manifest in kinds]
    exotic = _too_exotic(kinds, hosts)
    if exotic and requirements == WHOLE_KIND and _OPENCL in catalog:
        reason = f"No CUDA kind supports {listed(exotic)}, so using {_OPENCL}."
        return replace(
            attempt(catalog[_OPENCL], hosts, requirements).plan,
            reason=reason,
            warnings=(
                f"only OpenCL programs will run on {listed(exotic)}, and none that needs CUDA",
            ),
            rejected=tuple(
                Rejection(tried.plan.kind, (*tried.problems, "CUDA needs an NVIDIA GPU")[0])
                for tried in attempts
            ),
        )
    if all(map(fit.has_only_amd, hosts)):
        raise NoFitError(
            f"no CUDA kind fits {fit.named(hosts)}",
            cause="CUDA needs an NVIDIA GPU, and only AMD's were described",
            hint=f"use `--kind {_OPENCL}`; `gpu-env advise torch` names PyTorch's ROCm build",
        )
    if not (fit.any_driver(hosts) or any(host.described and host.gpus for host in hosts)):
        example = next((tried for tried in attempts if tried.fits), attempts[0])
        raise refusals.no_driver(hosts, example.plan.kind)
    best = _best(attempts, hosts, requirements)
    if best is None:
        raise refusals.no_kind(kinds, hosts, requirements)
    rejected = [
        Rejection(tried.plan.kind, _why_not(tried, best, hosts))
        for tried in reversed(attempts)
        if tried.plan is not best
    ]
    reason = _why(best, attempts, hosts, requirements)
    return replace(best, reason=reason, rejected=tuple(rejected))


def _too_exotic(kinds: Sequence[Manifest], hosts: Sequence[Host]) -> list[str]:
    """The names of the GPUs, where we know that CUDA supports none of them."""
    gpus = [gpu for host in hosts for gpu in host.gpus]
    if fit.unchecked_gpus(hosts) or any(
        not manifest.archs or architectures.includes(architectures.served_by(manifest.archs), arch)
        for arch in {gpu.arch for gpu in gpus if gpu.arch}
        for manifest in kinds
    ):
        return []
    others = [name for host in hosts for name in host.other_gpus]
    return list(dict.fromkeys([*map(fit.gpu_name, gpus), *others]))


def _why(
    plan: Plan, attempts: Sequence[Attempt], hosts: Sequence[Host], requirements: Requirements
) -> str:
    """Names what ruled out the kind that a user would have expected instead."""
    kind, where, cuda = plan.kind, fit.named(hosts), numbers(plan.cuda or "0")
    if through := _through(plan, hosts):
        return f"Using {kind}, the newest kind that fits {where}{through}."
    older = [tried for tried in reversed(attempts) if numbers(tried.plan.cuda or "0") < cuda]
    newer = [tried for tried in attempts if numbers(tried.plan.cuda or "0") > cuda]
    is_ahead = bool(fit.behind(plan, hosts))
    rivals = older if is_ahead else newer
    if not rivals:
        return f"Using {kind}, the {'oldest' if is_ahead else 'newest'} kind, which fits {where}."
    rival = rivals[0]
    if requirements.cuda_major not in (None, major(rival.plan.cuda or "0")):
        return f"{requirements.cuda_user} needs CUDA {requirements.cuda_major}, so using {kind}."
    if bound := bounds.broken(requirements, None, rival.plan.cuda or "0"):
        return f"{bound.source}, so using {kind}."
    if not is_ahead and (too_old := fit.behind(rival.plan, hosts)):
        driver = "The driver" if len(hosts) == 1 else f"The driver of {too_old[0].label}"
        return f"{driver} supports up to CUDA {too_old[0].cuda}, so using {kind}."
    if rival.problems:
        return f"Using {kind}, because {rival.problems[0]}."
    if fit.chances(rival.plan, hosts) < fit.chances(plan, hosts):
        other = rival.plan.kind
        return f"The GPU is unknown, so using {kind}, which supports more GPUs than {other}."
    return f"Using {kind}, the best of the kinds that fit {where}."


def _why_not(tried: Attempt, best: Plan, hosts: Sequence[Host]) -> str:
    if tried.problems:
        return tried.problems[0]
    if older := fit.behind(tried.plan, hosts):
        return (
            f"{tried.plan.kind} is newer than the driver's CUDA {older[0].cuda} and would need "
            f"minor-version compatibility, so {best.kind} is safer"
        )
    if fit.chances(tried.plan, hosts) < fit.chances(best, hosts):
        return f"the GPU is unknown, and {best.kind} supports more GPUs"
    order = "is the site's own" if best.cuda == tried.plan.cuda else "is newer"
    return f"{tried.plan.kind} fits too, but {best.kind} {order}"

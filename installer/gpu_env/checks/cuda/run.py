"""Run the checks of a CUDA environment, on every GPU that was asked for."""

from dataclasses import dataclass, replace
from functools import partial

from gpu_env.checks.backend import Backend, SmokeRequest, on_each_device
from gpu_env.checks.cuda import compat, nvcc, on_gpu, registry, without_gpu
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.cuda.obstacles import obstacle_in, wrong_kind
from gpu_env.checks.cuda.replies import ContextOpened, GpusListed, Reply
from gpu_env.checks.cuda.tools import disassembler, static
from gpu_env.checks.cuda.tools.on_gpu import CHECKS as _WATCHING
from gpu_env.checks.cuda.tools.running import judged
from gpu_env.checks.cuda.worker import Worker, finding_of, no_reply
from gpu_env.compat import COMPAT
from gpu_env.model.finding import Finding
from gpu_env.model.plan import Wheel
from gpu_env.model.wording import listed
from gpu_env.system.child import Outcome
from gpu_env.system.threads import Pool
from gpu_env.vendors.nvidia.components import title_of


def _run_checks(request: SmokeRequest) -> list[Finding]:
    libraries, ids = PrefixLibraries.of(request.environment), request.ids
    choice = compat.choose_afresh(request.environment)
    wheels = request.environment.plan.wheels
    too_old = {w.component: w for w in wheels if w.component in ids and not registry.can_call(w)}
    gpu_ids = [id for id in registry.gpu_check_ids() if id in ids and id not in too_old]
    gpu_ids += [id for id in _WATCHING if id in ids]
    with Pool() as pool:
        parts = [pool.submit(run, libraries) for id, run in _WITHOUT_GPU.items() if id in ids]
        computed = _GpuRun(request, libraries, gpu_ids).findings() if gpu_ids else []
        findings = [finding for part in parts for finding in part.result()] + computed
    findings += map(_too_old_to_call, too_old.values())
    if COMPAT in ids:
        findings += compat.findings(request, choice)
    if "compiler" in libraries.installed:
        findings = nvcc.built_where_skipped(findings, libraries.prefix)
    # A library that cannot run here says only NOT_INITIALIZED or the like.
    failed = [f for f in findings if f.id in ids and f.status == "fail"]
    plan = compat.plan_in_effect(request.environment.plan, choice)
    if failed and (cause := wrong_kind(plan, request.host())):
        return [cause, *(replace(f, fix=cause.steps) if f in failed else f for f in findings)]
    return findings


def _not_installed(id: str, components: list[str]) -> Finding:
    summary = f"did not run: this environment has no {listed(components, 'or')}"
    return Finding(id, "skip", summary, shared_reason="this environment lacks their libraries")


def _too_old_to_call(wheel: Wheel) -> Finding:
    name = f"{title_of(wheel.component)} {wheel.version}"
    summary = f"did not run: {name} has an older interface than this check, so it is only loaded"
    return Finding(wheel.component, "skip", summary)


def _load(libraries: PrefixLibraries) -> list[Finding]:
    if not (jobs := list(libraries.components)):
        return [_not_installed("load", ["library"])]
    worker = Worker(without_gpu.load, libraries)
    together = worker.run(jobs)
    outcomes = {job: worker.settle(job, jobs, together) for job in jobs}
    return [finding_of(j, o) or no_reply("load", f"loading {j}", o) for j, o in outcomes.items()]


def _nvrtc(libraries: PrefixLibraries) -> list[Finding]:
    if "libnvrtc" not in libraries.stems:
        return [_not_installed("nvrtc", ["nvrtc"])]
    outcome = Worker(without_gpu.compile_kernel, libraries).run(["nvrtc"])
    return [finding_of("nvrtc", outcome) or no_reply("nvrtc", "the compiler", outcome)]


def _disassembler(libraries: PrefixLibraries) -> list[Finding]:
    lacking = registry.lacking("disassembler", libraries)
    if not (lacking or set(disassembler.COMPILERS) & set(libraries.installed)):
        lacking = list(disassembler.COMPILERS)
    if lacking:
        return [_not_installed("disassembler", lacking)]
    return [judged("disassembler", partial(disassembler.check, libraries))]


def _static(libraries: PrefixLibraries) -> list[Finding]:
    if lacking := [name for name in ("static", "compiler") if name not in libraries.installed]:
        return [_not_installed("static", lacking)]
    return [judged("static", partial(static.check, libraries))]


_WITHOUT_GPU = {"load": _load, "nvrtc": _nvrtc, "disassembler": _disassembler, "static": _static}

BACKEND = Backend(
    [*_WITHOUT_GPU, *registry.gpu_check_ids(), *_WATCHING, COMPAT],
    _run_checks,
    registry.unmentioned,
)


def _computing(ids: list[str]) -> list[str]:
    return [id for id in ids if id not in _WATCHING]


@dataclass(frozen=True)
class _GpuRun:
    request: SmokeRequest
    libraries: PrefixLibraries
    ids: list[str]

    def findings(self) -> list[Finding]:
        # The first child lists the GPUs too, which spares most runs one start of the driver.
        guess = 0 if self.request.device is None else self.request.device_number
        with Pool(1) as pool:
            started = pool.submit(self._worker(guess).run, _computing(self.ids))
            lacking = {id: registry.lacking(id, self.libraries) for id in self.ids}
        first = started.result()
        due = [id for id in self.ids if not lacking[id]]
        skips = [_not_installed(id, lacking[id]) for id in self.ids if lacking[id]]
        names = [name for reply in first.replies_of(GpusListed) for name in reply.names]
        if not names:
            return self._settle(0, due, first) + skips
        if not due:
            return skips

        def check(index: int) -> list[Finding]:
            together = first if index == guess else self._worker(index).run(_computing(due))
            return self._settle(index, due, together)

        visible = listed(f"{index} ({name})" for index, name in enumerate(names))
        chosen = self.request.chosen_devices(
            names, noun="GPU", visible=f"the visible GPUs are {visible}"
        )
        labels = [f"{name} (GPU {index})" for index, name in enumerate(names)]
        return on_each_device(chosen, labels, check) + skips

    def _worker(self, index: int | None) -> Worker:
        return Worker(on_gpu.compute, self.libraries, index, self.request.data)

    def _settle(self, index: int, due: list[str], together: Outcome[Reply]) -> list[Finding]:
        if ContextOpened() not in together.replies:
            return obstacle_in(together, self.request.host()).findings(due)
        computed = self._computed(index, _computing(due), together)
        # Each tool starts a process of its own, which a GPU may allow only once ours has ended.
        return computed + [self._watched(index, id) for id in due if id in _WATCHING]

    def _watched(self, index: int, id: str) -> Finding:
        finding = judged(id, partial(_WATCHING[id], self.libraries.prefix, index))
        return replace(finding, device_type="gpu")

    def _computed(self, index: int, due: list[str], together: Outcome[Reply]) -> list[Finding]:
        outcomes = {id: self._worker(index).settle(id, due, together) for id in due}
        findings = [f for id, outcome in outcomes.items() for f in self._read(id, outcome)]
        if any(finding.status != "pass" for finding in findings):
            return list(dict.fromkeys(findings))
        # No check is to blame for the others' second tries, so they may point to a flaky GPU.
        note = "; but it passed only at the second try, on its own"
        return [
            f
            if outcomes[f.id] is together
            else replace(f, summary=f.summary + note, is_notable=True)
            for f in findings
        ]

    def _read(self, id: str, outcome: Outcome[Reply]) -> list[Finding]:
        if finding := finding_of(id, outcome):
            return [finding]
        if outcome.replies[-1:] == (ContextOpened(),):
            return [no_reply(id, "the check", outcome)]
        return obstacle_in(outcome, self.request.host()).findings([id])

"""The finding `gpu-use`: did the watched command run on a GPU?"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gpu_env.model.finding import Finding, Status
from gpu_env.model.gpu_use import GpuUse, GpuWatch
from gpu_env.model.steps import Remedy, Set, say
from gpu_env.model.wording import counted, listed, size

ID = "gpu-use"
# The driver keeps a GPU busy by itself, as it makes a context and as it clears freed memory.
_SECONDS_A_CONTEXT = 0.01
_CLEARED_BYTES_A_SECOND = 100e9
_LONG_SECONDS = 10
_CHOOSE = "the program chooses the CPU: look for its setting of the device"
_CPU_SWITCHES = {"JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu", "KERAS_TORCH_DEVICE": "cpu"}


@dataclass(frozen=True)
class _Framework:
    library: str
    """A pattern for a file that it loads."""
    idle_bytes: int | None
    """What it may add to a context without any work. None where it takes all there is."""
    fix: str


_FRAMEWORKS = (
    _Framework(
        r"/libtensorflow_(cc|framework)\.so",
        None,
        'look for `tf.device("/CPU:0")` or `set_visible_devices` in the program',
    ),
    _Framework(
        r"/xla_cuda_plugin\.so",
        24 << 20,
        "look for `jax.default_device`, `device_put` or `jax_platforms` in the program",
    ),
    _Framework(
        r"/libtorch_cuda\.so",
        0,
        'put the model and its data on the GPU with `.to("cuda")`, or by the program\'s own option',
    ),
)
# Ways to a GPU that NVML does not list: a library that the job loads, a device, and their name.
UNLISTED = (
    (r"/libdxcore\.so", "/dev/dxg", "WSL2 does not say who uses a GPU"),
    (r"/libnvrm_gpu\.so", "/dev/nvmap", "a Jetson does not say who uses its GPU"),
    (r"/lib(hsa-runtime64|amdocl64)[.-]", "/dev/kfd", "AMD's GPUs are not watched"),
    (r"/lib(igdrcl|ze_intel_gpu)\.so", "/dev/dri", "Intel's GPUs are not watched"),
    (r"/lib(Rusticl|Mesa)OpenCL\.so", "/dev/dri", "Mesa's GPUs are not watched"),
    (r"/libnvidia-e?glcore\.so", "/dev/nvidiactl", "Vulkan and OpenGL are not watched"),
    (r"/libvulkan_(radeon|intel)\.so", "/dev/dri", "Vulkan is not watched"),
)


@dataclass(frozen=True)
class Job:
    name: str
    has_failed: bool = False
    loaded: Collection[str] = ()
    contexts: int = 0
    """How many of its processes had a context's device mapped."""
    has_driver: bool = False
    blind_spot: str | None = None
    """Why it may have used a GPU that neither /proc nor NVML shows as its own."""
    is_seen_whole: bool = True
    """Whether /proc showed each of its programs."""
    refusals: Sequence[str] = ()
    """The driver's lines about kernels that did not run."""
    environ: Mapping[str, str] = field(default_factory=dict)


def uses_of(job: Job, watch: GpuWatch) -> list[GpuUse]:
    """In a container, an older driver gives the host's process ids, which match none of ours."""
    if traced := [use for use in watch.uses if use.is_traced]:
        return traced
    count = max((use.processes for use in watch.uses), default=0)
    total = sum(use.processes for use in watch.uses)
    return list(watch.uses) if job.contexts and job.contexts in (count, total) else []


def needs_bare_context(use: GpuUse) -> bool:
    return bool(use.largest_bytes) and not (_worked(use) or _idled(use))


def judge(job: Job, watch: GpuWatch, uses: Sequence[GpuUse]) -> Finding:
    framework = next(
        (framework for framework in _FRAMEWORKS if has_library(job.loaded, framework.library)), None
    )
    status, summary = _with_context(job, uses, framework) if uses else _without(job, watch)
    if status == "warn" and job.has_failed:
        status = "skip"
    fix = _fix(job, framework) if status == "warn" and not job.refusals else None
    figures = _measurements(uses) if uses else {}
    if status == "warn" and not uses:
        figures = {"contexts": 0}
    return Finding(ID, status, f"{job.name} {summary}", fix, measurements=figures)


def _with_context(
    job: Job, uses: Sequence[GpuUse], framework: _Framework | None
) -> tuple[Status, str]:
    if any(map(_worked, uses)):
        return "pass", f"computed on {_described(uses)}"
    where = f"made a context on {_described(uses)}"
    if job.refusals:
        return "warn", f'{where}, but the driver says of its kernels: "{job.refusals[0]}"'
    if all(map(_idled, uses)):
        return "warn", f"{where}, and left it idle"
    idle_bytes = framework.idle_bytes if framework else 0
    added = [u.largest_bytes - u.bare_bytes for u in uses if u.largest_bytes and u.bare_bytes]
    if idle_bytes is not None and any(count > idle_bytes for count in added):
        return "pass", f"put data or kernels on {_described(uses)}"
    if framework and idle_bytes is not None and len(added) == len(uses):
        return "warn", f"{where}, but put nothing there, so it computed on the CPU"
    return "skip", f"{where}; if it computed there, that was too little to be seen"


def _without(job: Job, watch: GpuWatch) -> tuple[Status, str]:
    if job.contexts:
        why = f"NVML could not be asked: {watch.failure}" if watch.failure else "NVML omits it"
        return "skip", f"made a context on a GPU; what it did there is unknown, as {why}"
    doubt = job.blind_spot
    if watch.failure and (job.has_driver or not job.is_seen_whole):
        doubt = doubt or f"NVML could not be asked: {watch.failure}"
    if (watch.has_gaps or watch.uses) and not job.is_seen_whole:
        doubt = doubt or "one of its programs was too brief to be seen"
    if doubt:
        return "skip", f"was not seen on a GPU, but that cannot be told here, as {doubt}"
    if job.has_driver:
        return "warn", "used no GPU: it loaded NVIDIA's driver, but never made a context"
    return "warn", "used no GPU"


def _worked(use: GpuUse) -> bool:
    drivers = use.processes * _SECONDS_A_CONTEXT + (use.peak_bytes or 0) / _CLEARED_BYTES_A_SECOND
    return use.busy_seconds is not None and use.busy_seconds > drivers


def _idled(use: GpuUse) -> bool:
    return use.busy_seconds is not None and use.seconds >= _LONG_SECONDS and not _worked(use)


def has_library(loaded: Collection[str], pattern: str) -> bool:
    return any(map(re.compile(pattern).search, loaded))


def _fix(job: Job, framework: _Framework | None) -> Remedy:
    switches = [name for name, value in _CPU_SWITCHES.items() if job.environ.get(name) == value]
    if switches:
        return tuple(Set(name, None) for name in switches)
    return say(framework.fix if framework else _CHOOSE) if job.has_driver else None


def _described(uses: Sequence[GpuUse]) -> str:
    names = [use.name for use in uses]
    kinds = (f"{names.count(n)} x {n}" if names.count(n) > 1 else n for n in dict.fromkeys(names))
    figures = _measurements(uses)
    parts = [f"{figures['seconds']:.1f} s"]
    if "busy_percent" in figures:
        parts.append(f"{figures['busy_percent']:.0f}% busy")
    if "peak_memory_bytes" in figures:
        parts.append(f"at most {size(int(figures['peak_memory_bytes']))}")
    if figures["contexts"] > len(uses):
        parts.append(counted(int(figures["contexts"]), "context"))
    return f"{listed(kinds)} ({', '.join(parts)})"


def _measurements(uses: Sequence[GpuUse]) -> dict[str, float]:
    figures: dict[str, float] = {
        "gpus": len(uses),
        "contexts": sum(use.processes for use in uses),
        "seconds": round(max(use.seconds for use in uses), 2),
    }
    if peaks := [use.peak_bytes for use in uses if use.peak_bytes]:
        figures["peak_memory_bytes"] = sum(peaks)
    timed = [(u.busy_seconds, u.seconds) for u in uses if u.busy_seconds is not None and u.seconds]
    if timed and any(_worked(use) or _idled(use) for use in uses):
        busy, held = map(sum, zip(*timed, strict=True))
        figures["busy_percent"] = round(min(100 * busy / held, 100), 1)
    return figures

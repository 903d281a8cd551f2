"""What goes wrong with PoCL: that of a `cpu` environment, or the machine's own."""

from dataclasses import replace

from gpu_env.host.isolation import call_opencl
from gpu_env.host.opencl.faults import bad_icd
from gpu_env.host.opencl.probes import CXX_LIBRARY, error_after_cxx
from gpu_env.model.environment import Environment
from gpu_env.model.finding import Finding
from gpu_env.model.opencl import OpenClEvidence
from gpu_env.model.prefix_paths import POCL, POCL_CONFIG
from gpu_env.model.steps import Say, Set, lead, ours
from gpu_env.prefix.variables import POCL_METHOD

_REPAIR = ours("verify", "--repair")
_OURS = (*ours("install", "--kind", "cpu"), Say("its PoCL knows today's CPUs and needs no gcc"))
_UNKNOWN_CPU = "unknown target CPU"
_LINK_FAILURES = ("Final linking of kernel", "linker command failed", "invalid linker name")
_BARRIER_ABORT = "Could not find a dominating alternative variable"


def troubles(evidence: OpenClEvidence, environment: Environment) -> list[Finding]:
    """What keeps programs from loading the PoCL of a `cpu` environment."""
    if not evidence.drivers:
        return [Finding("opencl-no-icd", "fail", f"{evidence.vendors} is empty", _REPAIR)]
    broken = [replace(finding, status="fail", fix=_REPAIR) for finding in bad_icd(evidence)]
    return broken or _old_cxx(evidence.drivers[0].icd.library, environment)


def _old_cxx(library: str, environment: Environment) -> list[Finding]:
    """A process holds one libstdc++, and ours is on no search path, so the machine's may win."""
    own = f"{POCL}/lib/{CXX_LIBRARY}"
    if own not in environment.links:
        return []
    summary = f"C++ programs and pyopencl will not see PoCL, as this machine's {CXX_LIBRARY} is old"
    fix = lead("before you start them,", (Set("LD_PRELOAD", str(environment.prefix / own)),))
    errors = call_opencl(error_after_cxx, library, library=library).replies
    return [Finding("opencl-old-libstdcxx", "warn", f"{summary}: {e}", fix) for e in errors]


def of_hosts_cpu(finding: Finding, *, has_gpu: bool) -> Finding:
    """Distributions' PoCL gets barriers wrong, which does no harm to programs that take the GPU."""
    if (finding.id, finding.status) != ("opencl-barriers", "fail"):
        return finding
    fix = lead("to compute on the CPU,", ours("install", "--kind", "cpu"))
    return replace(finding, status="warn" if has_gpu else "fail", fix=fix)


def explained(failure: Finding, printed: str, environment: Environment) -> Finding:
    """A kernel that PoCL cannot link shows as wrong numbers. What PoCL printed has the cause."""
    if _UNKNOWN_CPU in printed:
        summary = "this PoCL is older than the CPU, and cannot compile for it"
        return replace(failure, summary=summary, fix=_OURS)
    if _BARRIER_ABORT in printed:
        summary = "PoCL's compiler aborts on a kernel that has barriers in a loop"
        fix = (Set(POCL_METHOD.variable, POCL_METHOD.default),)
        return replace(failure, summary=summary, fix=fix)
    if not any(sign in printed for sign in _LINK_FAILURES):
        return failure
    if POCL_CONFIG in environment.files:
        summary = "PoCL cannot link a kernel with this environment's own `ld`"
        return replace(failure, summary=summary, fix=_REPAIR)
    summary = "PoCL cannot link a kernel: it needs `ld`, and the link libraries of gcc and glibc"
    return replace(failure, summary=summary, fix=(*_OURS, Say("or load gcc (`module load gcc`)")))

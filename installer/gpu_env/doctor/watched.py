"""A watched job, and the findings on how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpu_env.doctor.diagnoses.messages import OF_THE_PROGRAM
from gpu_env.doctor.diagnoses.phrases import some
from gpu_env.doctor.logs import Log, read_log
from gpu_env.model.driver import DriverProbe
from gpu_env.model.finding import GRAVITY, Finding, any_failed
from gpu_env.model.program import Program
from gpu_env.vendors.nvidia.driver_files import BARE_LIBCUDA, VISIBLE

_KILLED = -9


@dataclass(frozen=True)
class Watched:
    program: Program
    code: int
    is_interrupted: bool
    text: str
    """Its output, and the loader's complaints that it hid."""
    blind_spot: str | None
    """Why it may have loaded the driver unseen."""
    unsure: tuple[str, ...]
    """The libraries that it asked for, and may or may not have got."""
    gpu_use: Finding
    refused: frozenset[int]
    has_opencl: bool
    hiding_choice: str | None
    """A CUDA_VISIBLE_DEVICES of the job's own, under which the driver sees no GPU."""

    def log(self) -> Log:
        used_gpu = {"pass": True, "warn": False}.get(self.gpu_use.status)
        return replace(read_log(self.text), code=self.code, used_gpu=used_gpu, refused=self.refused)

    def hidden_gpus(self, driver: DriverProbe) -> list[Finding]:
        """`driver` is what answers outside the job."""
        if self.hiding_choice is None or not driver.devices:
            return []
        summary = f"the job sets {VISIBLE}={self.hiding_choice!r}, which names no GPU of this host"
        fix = f"take {VISIBLE} out of the command or its script; GPUs count from 0"
        return [Finding("gpu-hidden", "fail", summary, fix)]

    def among(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings, with `run` and `gpu-use` in their places."""
        is_explained = any_failed(findings)
        is_a_bug = any(finding.id in OF_THE_PROGRAM for finding in findings)
        use = replace(self.gpu_use, fix=None) if is_explained else self.gpu_use
        run = self._finding(is_explained, is_a_bug)
        causes = [f for f in findings if f.status == "fail" or f.id in OF_THE_PROGRAM]
        ranked = [*causes, use, run, *(f for f in findings if f not in causes)]
        return sorted(ranked, key=lambda f: 0 if f in causes else GRAVITY.index(f.status))

    def _finding(self, is_explained: bool, is_a_bug: bool) -> Finding:
        ended = f"{self.program.path} ended with status {self.code}"
        if self.code < 0:
            ended = f"{self.program.path} was ended by signal {-self.code}"
        if is_explained or self.is_interrupted:
            return Finding("run", "skip", ended)
        if self.code and is_a_bug:
            return Finding("run", "fail", f"{ended}, by a fault of its own")
        if self.code == _KILLED:
            fix = "give it more memory: the kernel and Slurm end a job so when that runs out"
            return Finding("run", "fail", ended, fix)
        if self.code:
            fix = "read its output above"
            if has_driver(self.program):
                fix += "; `gpu-env smoke` shows whether the GPU itself computes"
            return Finding("run", "fail", f"{ended}, for no reason that gpu-env knows", fix)
        if self.gpu_use.status == "pass":
            return Finding("run", "pass", ended)
        if self.unsure:
            summary = f"{ended}, but a program too brief to be seen asked for {some(self.unsure)}"
            return Finding("run", "skip", summary, "give that program itself to `doctor --run`")
        if has_driver(self.program):
            return Finding("run", "pass", f"{ended}, and loaded NVIDIA's driver")
        if self.has_opencl:
            return Finding("run", "pass", f"{ended}, and loaded OpenCL")
        if self.blind_spot:
            summary = f"{ended}; whether it loaded NVIDIA's driver is unknown, as {self.blind_spot}"
            return Finding("run", "skip", summary)
        return Finding("run", "warn", f"{ended}, but never loaded NVIDIA's driver")


def has_driver(program: Program) -> bool:
    return any(link.found and link.name.startswith(BARE_LIBCUDA) for _, link in program.links())

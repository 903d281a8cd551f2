"""One short job for each node.

A single job over all nodes would wait for the busiest, and die with the first that fails.
"""

import math
import os
import secrets
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field

from gpu_env.fleet.slurm.allocation import srun_variables
from gpu_env.fleet.slurm.nodes import SlurmNode
from gpu_env.fleet.slurm.options import wrong_options
from gpu_env.host.hostlist import hostlist
from gpu_env.model.finding import Finding
from gpu_env.model.reporter import Reporter
from gpu_env.model.wording import counted
from gpu_env.system.commands import Finished, run_program

_CANCEL_TIMEOUT = 10
_NOTE_EVERY = 50
_WRONG_FOR_EVERY_NODE = ('"srun --help"', "error: Invalid generic resource")
_BUSY = ("nodes are busy", "Immediate execution impossible", "Job violates accounting/QOS policy")
_NOT_MATCHING = "node configuration is not available"
_REFUSED = "Unable to allocate resources"
_RESERVED = "Required node not available"
_SHARE_IT = "install gpu-env on a file system that the nodes share, with a Python that they can run"


@dataclass(frozen=True)
class Job:
    command: tuple[str, ...]
    srun_options: tuple[str, ...]
    timeout: float
    """Seconds from submission to the end, of which half may pass in the queue."""
    name: str = field(default_factory=lambda: f"gpu-env-fleet-{secrets.token_hex(4)}")


def run_jobs(
    job: Job, nodes: Sequence[SlurmNode], parallel: int, reporter: Reporter
) -> dict[SlurmNode, Finished]:
    """Run the job on each node. However this ends, no job stays behind."""
    results: dict[SlurmNode, Finished] = {}
    stop = threading.Event()
    pool = ThreadPoolExecutor(parallel)

    def visit(chosen: Sequence[SlurmNode], *, queue: bool) -> None:
        running = {pool.submit(_run, job, node, queue, stop): node for node in chosen}
        for count, future in enumerate(as_completed(running), 1):
            results[running[future]] = future.result()
            if count % _NOTE_EVERY == 0:
                reporter.note(f"  {count:,} of {len(chosen):,}")

    try:
        # A queued job holds up those behind it, so none may queue until the free nodes are done.
        reporter.note(f"asking {counted(len(nodes), 'node')}, at most {parallel} at a time")
        visit(nodes, queue=False)
        if busy := [node for node in nodes if _is_busy(results[node])]:
            reporter.note(f"waiting in the queue for {hostlist(node.name for node in busy)}")
            visit(busy, queue=True)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        run_program(["scancel", f"--user={os.getuid()}", f"--name={job.name}"], _CANCEL_TIMEOUT)
    return results


def _run(job: Job, node: SlurmNode, queue: bool, stop: threading.Event) -> Finished:
    if node.step_options:
        return _srun(job, node, node.step_options, queue, stop)
    # One by one, since EnforcePartLimits=ALL refuses a list that holds one unfit partition.
    refusals = []
    for partition in (node.partition, *node.other_partitions):
        done = _srun(job, node, [f"--partition={partition}"], queue, stop)
        if _REFUSED not in done.err or _is_busy(done) or stop.is_set():
            return done
        refusals.append(done)
    return refusals[0]


def _srun(
    job: Job, node: SlurmNode, route: Sequence[str], queue: bool, stop: threading.Event
) -> Finished:
    # Slurm enforces these even if we are killed. They come first, so that the user's own win.
    minutes = math.ceil(job.timeout / 60)
    limits = [f"--immediate={math.ceil(job.timeout / 2)}", f"--time={minutes}"]
    place = ["--nodes=1", "--ntasks=1", f"--nodelist={node.name}", f"--job-name={job.name}"]
    if not queue:
        place.append("--immediate=1")
    command = ["srun", *limits, *route, *job.srun_options, *place, *job.command]
    done = run_program(command, job.timeout, stop, env=srun_variables())
    if any(sign in done.err for sign in _WRONG_FOR_EVERY_NODE):
        raise wrong_options(done.err.strip().partition("\n")[0])
    return done


def _is_busy(done: Finished) -> bool:
    return done.code != 0 and any(sign in done.err for sign in _BUSY)


def explain_failure(job: Job, done: Finished) -> Finding:
    """Why a job ended without its whole report."""
    if done.code is None:
        summary = f"it did not finish in {job.timeout:g} s"
        return Finding("node-timeout", "fail", summary, "if it is only slow, raise --timeout")
    if _is_busy(done):
        fix = "try again later, or raise --timeout to wait longer in the queue"
        return Finding("node-busy", "skip", "Slurm could not start a job there in time", fix)
    if _NOT_MATCHING in done.err:
        return Finding("node-unavailable", "skip", "it lacks what the srun options ask for")
    if _RESERVED in done.err:
        return Finding(
            "node-unavailable", "skip", "Slurm says that it is reserved, drained or down"
        )
    said = _telling_line(done.err) or f"srun exited with status {done.code} and no report"
    unshared = "execve()" in said or "No module named" in said
    return Finding("node-failed", "fail", said[:300], _SHARE_IT if unshared else None)


def _telling_line(errors: str) -> str | None:
    """The node's last word on its error; else srun's first, since the rest follow from it."""
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    own = [line for line in reversed(lines) if not line.startswith("srun: ")]
    from_srun = [line for line in lines if line.startswith("srun: error: ")]
    return next(iter([line for line in own if "error" in line.lower()] or own or from_srun), None)

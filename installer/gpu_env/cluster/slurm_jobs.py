"""One short job for each node.

A single job over all nodes would wait for the busiest, and die with the first that fails.
"""

import math
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass

from gpu_env.cluster.slurm_nodes import SlurmNode
from gpu_env.cluster.slurm_options import wrong_options
from gpu_env.host.programs import Finished, run_program
from gpu_env.model.finding import Finding

_CANCEL_TIMEOUT = 10
_WRONG_FOR_EVERY_NODE = ('"srun --help"', "Invalid generic resource")
_BUSY = ("nodes are busy", "Immediate execution impossible", "Job violates accounting/QOS policy")
_NOT_MATCHING = "node configuration is not available"
_SHARE_IT = "install gpu-env on a file system that the nodes share, with a Python that they can run"


@dataclass(frozen=True)
class Job:
    command: tuple[str, ...]
    srun_options: tuple[str, ...]
    timeout: float
    """Seconds from submission to the end, of which half may pass in the queue."""


@contextmanager
def run_jobs(
    job: Job, nodes: Sequence[SlurmNode], parallel: int
) -> Iterator[Iterator[tuple[SlurmNode, Finished]]]:
    """Give each node's result as it ends. However the block is left, no job stays behind."""
    name = f"gpu-env-fleet-{secrets.token_hex(4)}"
    stop = threading.Event()
    with ThreadPoolExecutor(parallel) as pool:
        try:
            running = {pool.submit(_run, job, name, node, stop): node for node in nodes}
            yield ((running[future], future.result()) for future in as_completed(running))
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
            run_program(["scancel", f"--user={os.getuid()}", f"--name={name}"], _CANCEL_TIMEOUT)


def _run(job: Job, name: str, node: SlurmNode, stop: threading.Event) -> Finished:
    # Slurm enforces these even if we are killed. They come first, so that the user's own win.
    limits = [f"--immediate={math.ceil(job.timeout / 2)}", f"--time={math.ceil(job.timeout / 60)}"]
    place = ["--nodes=1", "--ntasks=1", f"--nodelist={node.name}", f"--job-name={name}"]
    if "SLURM_JOB_ID" not in os.environ:
        place.append(f"--partition={node.partition}")
    command = ["srun", *limits, *job.srun_options, *place, *job.command]
    done = run_program(command, job.timeout, stop)
    if any(sign in done.err for sign in _WRONG_FOR_EVERY_NODE):
        raise wrong_options(done.err.strip().partition("\n")[0])
    return done


def explain_failure(job: Job, done: Finished) -> Finding:
    """Why a job ended without its whole report."""
    if done.code is None:
        summary = f"it did not finish in {job.timeout:g} s"
        return Finding("node-timeout", "fail", summary, "if it is only slow, raise --timeout")
    if any(sign in done.err for sign in _BUSY):
        fix = "try again later, or raise --timeout to wait longer in the queue"
        return Finding("node-busy", "skip", "Slurm could not start a job there in time", fix)
    if _NOT_MATCHING in done.err:
        return Finding("node-unavailable", "skip", "it lacks what the srun options ask for")
    lines = [line.strip() for line in done.err.splitlines() if line.strip()]
    own = [line for line in lines if not line.startswith("srun: ")]
    errors = [line for line in lines if line.startswith("srun: error: ")]
    said = (own[-1:] or errors or [f"srun exited with status {done.code} and no report"])[0]
    unshared = "execve()" in said or "No module named" in said
    return Finding("node-failed", "fail", said[:300], _SHARE_IT if unshared else None)

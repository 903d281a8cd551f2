"""Detect, and smoke if asked, on many nodes through the site's Slurm."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.fleet.cover import merge
from gpu_env.fleet.outliers import with_slow_nodes
from gpu_env.fleet.records import Fleet, Node, Selection
from gpu_env.fleet.reports import read_report
from gpu_env.fleet.slurm.jobs import Job, explain_failure, run_jobs
from gpu_env.fleet.slurm.nodes import SlurmNode, select_nodes
from gpu_env.model.finding import Finding, any_failed
from gpu_env.model.reporter import Reporter
from gpu_env.prefix.locate import is_auto, locate
from gpu_env.system.commands import Finished

_ON_NODE = (sys.executable, "-P", "-m", "gpu_env.fleet.on_node")
_GPUS_WITHHELD = Finding(
    "node-warning",
    "warn",
    "Slurm lists GPUs there, but the job saw none",
    "ask for one, as this site does it: for example `--gres gpu:1`",
)


def environment_for_nodes(reference: str | None) -> str:
    """A wrong name fails here, before any job is sent. Only `auto` is left to each node."""
    return "auto" if is_auto(reference) else locate(reference)


def survey(
    selection: Selection,
    *,
    environment: str | None,
    manifests: Sequence[Path],
    timeout: float,
    parallel: int,
    reporter: Reporter,
) -> Fleet:
    """With an `environment`, each node smokes it too. A node's failure is only its own row."""
    catalog = load_catalog(manifests)
    job = Job((*_ON_NODE, *filter(None, [environment])), selection.srun_options, timeout)
    rows, ready = [], []
    for node in select_nodes(selection):
        if obstacle := node.obstacle():
            rows.append(Node(node.name, None, (obstacle,)))
        else:
            ready.append(node)
    results = run_jobs(job, ready, parallel, reporter)
    rows += [_row(job, node, done) for node, done in results.items()]
    return merge(catalog, with_slow_nodes(rows))


def _row(job: Job, node: SlurmNode, done: Finished) -> Node:
    row, whole = read_report(node.name, done.out)
    more = [] if whole else [explain_failure(job, done)]
    if (
        row.host
        and node.has_gpus
        and not (row.host.gpus or row.host.other_gpus or row.host.warnings)
    ):
        more.append(_GPUS_WITHHELD)
    return replace(row, findings=(*row.findings, *more))


def exit_code(fleet: Fleet, *, smoked: bool) -> int:
    findings = [finding for node in fleet.nodes for finding in node.findings]
    if any_failed(findings) or not fleet.groups:
        return 1
    if smoked:
        from gpu_env.checks import smoke

        return smoke.exit_code(findings, cpu_ok=False)
    return 0

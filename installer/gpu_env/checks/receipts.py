"""Keep what smoke showed, for each environment and node.

Receipts lie in the user's own folders and never in the prefix, which may be shared and read-only.
Each node has a file of its own, replaced by one rename, so that nodes need no lock.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from gpu_env.checks import proof
from gpu_env.checks.cuda.libraries import stem_of
from gpu_env.checks.proof import Conditions, Receipt
from gpu_env.checks.receipt_file import BadReceipt, read_receipt, receipt_text
from gpu_env.model.environment import Environment
from gpu_env.model.finding import Finding
from gpu_env.model.host import Host
from gpu_env.model.wording import counted
from gpu_env.prefix.record import changed_files
from gpu_env.prefix.registry import home
from gpu_env.system import machine
from gpu_env.system.files import make_folders, write_text
from gpu_env.system.native import places


def record(
    environment: Environment,
    host: Host,
    findings: Sequence[Finding],
    *,
    all_checks: bool,
    all_devices: bool,
) -> None:
    """Write this node's receipt, if there is anywhere to write it."""
    old = _readable(folders(environment.prefix), _file_name())
    watched = set(old.conditions.host_libraries if old else ())
    if environment.plan.traits.uses_host_opencl:
        watched |= {finding.library for finding in findings if finding.library and finding.device}
    receipt = Receipt(
        host=machine.node_name(),
        time=datetime.now(UTC).isoformat(),
        conditions=_conditions(environment, host, sorted(watched)),
        findings=tuple(findings),
        whole=proof.computing_devices(findings, ("gpu", "cpu")) if all_checks else [],
    )
    receipt = proof.updated(old, receipt, partial=not (all_checks and all_devices))
    for folder in folders(environment.prefix):
        with suppress(OSError):
            make_folders(folder)
            write_text(folder / _file_name(), receipt_text(receipt, environment.prefix))
            break


def proof_state(environment: Environment, host: Host, site: str | None = None) -> tuple[str, str]:
    """One of "proven", "failed", "unproven" and "stale" for this node, and why.

    For a `site`'s environment, the admin's receipts count too.
    """
    kept_in = folders(environment.prefix, site)
    try:
        receipt = _latest(kept_in, _file_name())
    except BadReceipt as error:
        return "unproven", f"{error}; run `gpu-env smoke`"
    state, reason = "unproven", "`gpu-env smoke` has not run on this host"
    now = _conditions(environment, host, receipt.conditions.host_libraries if receipt else ())
    if receipt:
        state, reason = proof.state(receipt, now, cpu_kind=environment.plan.traits.computes_on_cpu)
    return state, reason + _other_nodes(kept_in, now) if state == "unproven" else reason


def failures(environment: Environment) -> list[Finding]:
    """What failed when this node last checked it, whatever has changed since."""
    return _failures(_readable(folders(environment.prefix), _file_name()))


def failed_nodes(environment: Environment) -> list[str]:
    kept_in = folders(environment.prefix)
    receipts = (_readable(kept_in, name) for name in sorted(_file_names(kept_in)))
    return [receipt.host for receipt in receipts if receipt and _failures(receipt)]


def _failures(receipt: Receipt | None) -> list[Finding]:
    return [finding for finding in receipt.findings if finding.status == "fail"] if receipt else []


def forget(prefix: Path) -> None:
    """Delete the receipts of an environment that has been removed."""
    for folder in folders(prefix):
        shutil.rmtree(folder, ignore_errors=True)


def _conditions(environment: Environment, host: Host, host_libraries: Iterable[str]) -> Conditions:
    gpus = [gpu.name for gpu in host.gpus]
    return Conditions(
        driver=host.driver,
        gpus=gpus if environment.plan.traits.has_cuda else [*gpus, *host.other_gpus],
        libraries={path: f.sha256 for path, f in environment.files.items() if stem_of(path)},
        changed_files=changed_files(environment),
        host_libraries={path: _stamp(path) for path in host_libraries},
    )


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size} bytes at {int(status.st_mtime)}"


def _other_nodes(kept_in: Sequence[Path], now: Conditions) -> str:
    """What a login node can know: how the same files fared on the nodes that have GPUs."""
    nodes: dict[str, list[str]] = {"proven": [], "failed": []}
    for name in sorted(_file_names(kept_in) - {_file_name()}):
        if other := _readable(kept_in, name):
            there = replace(
                other.conditions, libraries=now.libraries, changed_files=now.changed_files
            )
            state, _ = proof.state(other, there, cpu_kind=False)
            nodes.get(state, []).append(other.host)
    return "".join(
        f"; {state} on {names[0] if len(names) == 1 else counted(len(names), 'other node')}"
        for state, names in nodes.items()
        if names
    )


def _file_name() -> str:
    return f"{quote(os.fsencode(machine.node_name()), safe='')}.json"


def folders(prefix: Path, site: str | None = None) -> list[Path]:
    """In GPU_ENV_HOME, and for when that is a colleague's and read-only, in the user's state."""
    key = hashlib.sha256(os.fsencode(prefix)).hexdigest()[:16]
    return [Path(base, "receipts", key) for base in (home(), places.state_folder(), site) if base]


def _file_names(kept_in: Sequence[Path]) -> set[str]:
    return {path.name for folder in kept_in for path in _list(folder)}


def _list(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if path.suffix == ".json"]
    except OSError:
        return []


def _latest(kept_in: Sequence[Path], name: str) -> Receipt | None:
    paths = [folder / name for folder in kept_in]
    receipts = [read_receipt(path) for path in paths if os.path.isfile(path)]
    return max(receipts, key=lambda receipt: receipt.time, default=None)


def _readable(kept_in: Sequence[Path], name: str) -> Receipt | None:
    try:
        return _latest(kept_in, name)
    except BadReceipt:
        return None

"""What a node tells `fleet`, and what `fleet --json` tells the user."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpu_env.fleet.records import Fleet, Node
from gpu_env.host.descriptions.own_json import FORMAT, gpus_to_json, host_to_json, read_host
from gpu_env.model.errors import InputError
from gpu_env.model.finding import Finding, read_finding
from gpu_env.model.host import Host
from gpu_env.model.table import Table
from gpu_env.system.documents import parse_json

# A site's prolog may print as well, so our lines are marked.
_MARK = "gpu-env-report:"


def host_line(host: Host) -> str:
    return _MARK + json.dumps({"host": host_to_json(host)})


def findings_line(findings: Iterable[Finding]) -> str:
    return _MARK + json.dumps({"findings": [finding.to_json() for finding in findings]})


def read_report(name: str, output: str) -> tuple[Node, bool]:
    """As much as the node had said, and whether that was all."""
    title = f"the report of {name}"
    said: dict[str, Any] = {}
    for line in output.splitlines():
        with suppress(InputError):
            said |= parse_json(line.partition(_MARK)[2], title).data
    report = Table(said, title, hint="")
    try:
        host = replace(read_host(report.table("host"), name), described=True)
        findings = [read_finding(finding) for finding in report.tables("findings")]
    except InputError:
        return Node(name, None), False
    warnings = [Finding("node-warning", "warn", warning) for warning in host.warnings]
    return Node(name, host, (*warnings, *findings)), "findings" in said


def fleet_to_json(fleet: Fleet) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "nodes": [
            {
                "name": node.name,
                "host": node.host and host_to_json(node.host),
                "findings": [finding.to_json() for finding in node.findings],
            }
            for node in fleet.nodes
        ],
        "groups": [
            {
                "nodes": group.nodes,
                "driver": group.host.driver,
                "gpus": gpus_to_json(group.host.gpus),
                "kind": group.kind,
                "reason": group.reason,
            }
            for group in fleet.groups
        ],
        "cover": [
            {
                "kind": choice.kind,
                "platform": choice.platform,
                "nodes": choice.nodes,
                "warnings": choice.warnings,
            }
            for choice in fleet.cover
        ],
    }

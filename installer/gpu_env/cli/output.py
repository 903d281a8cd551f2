"""Results on stdout, and everything else on stderr."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from gpu_env.cli.folding import folded
from gpu_env.model.finding import Finding

_COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "skip": "cyan"}


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(result, indent=2))


def warn(text: str) -> None:
    click.echo(f"{click.style('warning:', fg='yellow')} {text}", err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns that are never wrapped or cut, so that a path can be copied or piped."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        text = "  ".join(map(str.ljust, line, widths)).rstrip()
        click.secho(text, bold=line is header or None)


def print_checks(findings: Sequence[Finding], *, verbose: bool, err: bool = False) -> None:
    print_findings(findings if verbose else folded(findings), err=err)


def print_findings(findings: Sequence[Finding], *, err: bool = False) -> None:
    width = max((len(finding.id) for finding in findings), default=0)
    shown: dict[str, str] = {}
    for finding in findings:
        status = click.style(finding.status, fg=_COLOURS[finding.status])
        column = f"{finding.id:<{width}}  " if finding.id else ""
        click.echo(f"{status}  {column}{finding.summary}", err=err)
        if finding.fix:
            fix = shown.get(finding.fix, finding.fix)
            click.echo(f"      {' ' * len(column)}fix: {fix}", err=err)
            if finding.id:
                shown.setdefault(finding.fix, f"as for {finding.id}, above")

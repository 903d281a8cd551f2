from typing import TYPE_CHECKING, Any

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.request import Target
from gpu_env.model.steps_json import step_to_json
from gpu_env.model.wording import listed, size

if TYPE_CHECKING:
    from gpu_env.activation.uses import Use
    from gpu_env.operations.list import Listed, Listing
    from gpu_env.operations.preview import Served

SECTION = Section.MANAGE
_FITS = {True: "yes", False: "no", None: "?"}


@click.command("list")
@options.this_host
@options.as_json
def command(target: Target, as_json: bool) -> None:
    """List the environments, with their fit, test results and uses.

    To preview a driver upgrade for each group of nodes, give `--for fleet.json --driver NEW`.
    """
    from gpu_env.cli.progress import reporter
    from gpu_env.operations.list import list_environments

    with reporter() as terminal:
        listing = list_environments(target, terminal)
    if as_json:
        output.print_json(
            {
                "environments": list(map(_describe, listing.environments)),
                "groups": list(map(_group_json, listing.groups)),
                "total_bytes": listing.total_bytes,
                "own_bytes": listing.own_bytes,
            }
        )
    elif not listing.environments:
        click.echo("No environment is installed: run `gpu-env install`.")
    else:
        _print_environments(listing)
        if target.files:
            _print_groups(listing.groups)


def _print_environments(listing: "Listing") -> None:
    rows = list(map(_describe, listing.environments))
    output.print_table(
        ("NAME", "KIND", "SIZE", "FITS", "STATE", "PREFIX"),
        (
            (
                r["name"],
                r["kind"] or "-",
                size(r["size"]),
                _FITS[r["fits"]],
                r["state"],
                r["prefix"],
            )
            for r in rows
        ),
    )
    click.echo()
    for row in listing.environments:
        marks = ["the default"] * row.is_default + [f"of the site {row.site}"] * bool(row.site)
        whose = f" ({', '.join(marks)})" if marks else ""
        click.echo(f"{row.name}{whose}: {row.reason}")
        for misfit in row.misfits:
            click.echo(f"  does not fit {misfit}")
        for use in row.used_by:
            click.echo(f"  used by {use}")
    is_all_own = listing.own_bytes == listing.total_bytes
    own = "" if is_all_own else f", of which {size(listing.own_bytes)} is yours"
    click.echo(f"\nOn disk, with the store and each file once: {size(listing.total_bytes)}{own}.")


def _print_groups(groups: "list[Served]") -> None:
    def row(group: "Served") -> tuple[str, ...]:
        before = group.before or group
        lost = [name for name in before.fitting if name not in group.fitting]
        gained = [name for name in group.fitting if name not in before.fitting]
        changes = [f"{how} {listed(n)}" for how, n in (("loses", lost), ("gains", gained)) if n]
        return (
            group.host.label,
            " -> ".join(dict.fromkeys(g.host.driver or "?" for g in (before, group))),
            " -> ".join(dict.fromkeys(g.auto or "none" for g in (before, group))),
            (", ".join(group.fitting) or "none") + "".join(f"; {change}" for change in changes),
        )

    click.echo()
    output.print_table(("NODES", "DRIVER", "AUTO TAKES", "FIT"), map(row, groups))


def _describe(row: "Listed") -> dict[str, Any]:
    environment = row.environment
    plan = environment.plan if environment else None
    return {
        "name": row.name,
        "prefix": str(row.prefix),
        "kind": plan.kind if plan else None,
        "cuda": plan.cuda if plan else None,
        "components": plan.versions if plan else {},
        "size": sum(file.size for file in environment.files.values()) if environment else 0,
        "state": row.state,
        "reason": row.reason,
        "site": row.site,
        "default": row.is_default,
        "fits": row.fits,
        "misfits": row.misfits,
        "used_by": list(map(_use_json, row.used_by)),
    }


def _group_json(group: "Served") -> dict[str, Any]:
    return {
        "label": group.host.label,
        "driver": group.host.driver,
        "fitting": group.fitting,
        "misfits": {name: misfit for name, misfit in group.misfits.items() if misfit},
        "auto": group.auto,
        "before": group.before and _group_json(group.before),
    }


def _use_json(use: "Use") -> dict[str, Any]:
    steps = list(map(step_to_json, use.remedy))
    return {"kind": use.kind, "path": use.path, "steps": steps, "doubt": use.doubt}

from typing import TYPE_CHECKING, Any

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.steps_json import step_to_json
from gpu_env.model.wording import size

if TYPE_CHECKING:
    from gpu_env.activation.uses import Use
    from gpu_env.operations.list import Listed

SECTION = Section.MANAGE


@click.command("list")
@options.as_json
def command(as_json: bool) -> None:
    """List the environments, their test results and what uses them."""
    from gpu_env.cli.progress import reporter
    from gpu_env.operations.list import list_environments

    with reporter() as terminal:
        every = list_environments(terminal)
    rows = list(map(_describe, every))
    if as_json:
        output.print_json({"environments": rows})
    elif not rows:
        click.echo("No environment is installed: run `gpu-env install`.")
    else:
        output.print_table(
            ("NAME", "KIND", "SIZE", "STATE", "PREFIX"),
            ((r["name"], r["kind"] or "-", size(r["size"]), r["state"], r["prefix"]) for r in rows),
        )
        click.echo()
        for listed, row in zip(every, rows, strict=True):
            whose = f" (of the site {row['site']})" if row["site"] else ""
            click.echo(f"{row['name']}{whose}: {row['reason']}")
            for use in listed.used_by:
                click.echo(f"  used by {use}")


def _describe(listed: "Listed") -> dict[str, Any]:
    environment = listed.environment
    plan = environment.plan if environment else None
    return {
        "name": listed.name,
        "prefix": str(listed.prefix),
        "kind": plan.kind if plan else None,
        "cuda": plan.cuda if plan else None,
        "components": plan.versions if plan else {},
        "size": sum(file.size for file in environment.files.values()) if environment else 0,
        "state": listed.state,
        "reason": listed.reason,
        "site": listed.site,
        "used_by": list(map(_use_json, listed.used_by)),
    }


def _use_json(use: "Use") -> dict[str, Any]:
    steps = list(map(step_to_json, use.remedy))
    return {"kind": use.kind, "path": use.path, "steps": steps, "doubt": use.doubt}

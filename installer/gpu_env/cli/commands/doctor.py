"""gpu-env doctor"""

import io
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.finding import any_failed

SECTION = Section.TROUBLESHOOT


@click.command()
@click.argument("words", metavar="[PATH... | --run -- COMMAND...]", nargs=-1)
@click.option(
    "--log",
    type=options.PATH,
    metavar="FILE",
    help="Explain the errors in a job's log, or in standard input for `-`.",
)
@click.option("--run", is_flag=True, help="Run the command after `--`, watch it, and explain.")
@click.option(
    "--fix", is_flag=True, help="Run the fixes that are gpu-env's own commands, and no others."
)
@click.option(
    "--markdown",
    is_flag=True,
    help="Print a report for a ticket, without names, arguments or credentials.",
)
@click.option("--tree", is_flag=True, help="Show which file answers for every GPU library.")
@click.option("-v", "--verbose", is_flag=True, help="With --fix, show each check that a fix runs.")
@options.as_json
@click.pass_context
def command(
    context: click.Context,
    words: tuple[str, ...],
    log: Path | None,
    run: bool,
    fix: bool,
    markdown: bool,
    tree: bool,
    verbose: bool,
    as_json: bool,
) -> int:
    """Explain why the GPU or a program does not work.

    A PATH is an executable, a shared library, a wheel, a venv, a conda environment or a folder
    such as an R package's. It is read, and never run. Without --fix, nothing is changed.
    """
    from gpu_env.doctor.library_tree import to_json
    from gpu_env.doctor.report import doctor

    if markdown and as_json:
        raise click.UsageError("--markdown and --json cannot be used together")
    if run and log:
        raise click.UsageError("--run and --log cannot be used together")
    if run and not words:
        raise click.UsageError("--run needs a command, as in `--run -- python train.py`")
    argument = context.command.params[0]
    paths = [] if run else [options.PATH.convert(word, argument, context) for word in words]
    report = doctor(paths, log, words if run else (), for_a_ticket=markdown)
    if fix and not report.interrupted_by:
        from gpu_env.doctor.run_fixes import GPU_ENV, mend
        from gpu_env.settings.load import installing_unasked
        from gpu_env.system.native import handover

        with installing_unasked():
            tell = partial(click.echo, err=True)
            mended = mend(report.findings, tell, of_a_job=run or bool(log), verbose=verbose)
        if mended.starts and run:
            output.warn("the command was not started again")
            report = replace(report, findings=tuple(map(mended.applied_to, report.findings)))
        elif mended.starts:
            if log:
                output.warn("the log is from before the fix, so it is not read again: run the job")
            flags = {"--markdown": markdown, "--tree": tree, "--json": as_json}
            name = mended.environment
            inside = [*GPU_ENV, "run", "--env", name, "--"] if name else []
            again = [*GPU_ENV, "doctor", *filter(flags.get, flags), "--", *words]
            handover.become([*inside, *again], os.environ)
        elif any_failed(report.findings):
            output.warn("none of the fixes is gpu-env's own, so nothing was changed")
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # A fix must name a file by its very bytes, in whatever encoding.
        sys.stdout.reconfigure(errors="surrogateescape")
    if as_json:
        findings = [finding.to_json() for finding in report.findings]
        output.print_json({"findings": findings, "programs": list(map(to_json, report.programs))})
    elif markdown:
        click.echo(report.markdown())
    else:
        output.print_findings(report.findings)
        if trees := report.trees() if tree else report.telling_trees():
            click.echo("\n".join(["", *trees]))
    if report.interrupted_by:
        from gpu_env.system.watch.signals import die_by

        die_by(report.interrupted_by)
    return int(any_failed(report.findings))

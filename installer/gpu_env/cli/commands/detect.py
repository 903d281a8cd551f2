"""`gpu-env detect`."""

from collections import Counter
from collections.abc import Iterator

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.host import Host
from gpu_env.model.request import Target
from gpu_env.model.systems import WINDOWS, system_of

SECTION = Section.CHOOSE


@click.command()
@options.this_host
@options.as_json
def command(target: Target, as_json: bool) -> None:
    """Show the driver, GPUs and system of this or another machine."""
    from gpu_env.host.descriptions.own_json import hosts_to_json
    from gpu_env.host.targets import describe

    hosts = describe(target, thorough=True)
    for host in hosts:
        for warning in host.warnings:
            output.warn(f"{host.label}: {warning}" if host.described else warning)
    if as_json:
        output.print_json(hosts_to_json(hosts))
        return
    for host in hosts:
        click.secho(host.label, bold=True)
        for name, value in _facts(host):
            click.echo(f"  {name:<12} {value}")


def _facts(host: Host) -> Iterator[tuple[str, str]]:
    absent = "not given" if host.label != Host.label else "none found"
    yield "driver", host.driver or ("version unknown" if host.cuda else absent)
    if host.cuda:
        yield "CUDA", f"up to {host.cuda}"
    for gpu, count in Counter(host.gpus).items():
        arch = f"compute capability {gpu.arch or 'unknown, so not checked'}"
        yield "GPU", f"{count} x {gpu.name}, {arch}"
    for name, count in Counter(host.other_gpus).items():
        yield "GPU", f"{count} x {name}"
    if not host.gpus and not host.other_gpus:
        yield "GPU", absent
    for device in host.opencl:
        yield "OpenCL", f"{device.name} ({device.type.upper()}; {device.platform})"
    glibc = {"glibc": host.glibc or absent} if system_of(host.platform) != WINDOWS else {}
    for name, value in ({"platform": host.platform} | glibc).items():
        yield name, f"{value} (assumed; set it with --{name})" if name in host.assumed else value
    if host.unsupported:
        yield "unsupported", host.unsupported

"""Each public function takes every option of the command that has its name."""

import inspect
import pkgutil
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import click
import pytest

import gpu_env
from gpu_env.cli.main import group
from tests.support.driver import stand_in_driver
from tests.support.programs import library, opening

CONTEXT = click.Context(group)
MIRRORED = sorted({*gpu_env.__all__} & {*group.list_commands(CONTEXT)})
RENAMED = {
    "--rscript": "python",
    "--with": "extras",
    "--no-smoke": "smoke",
    "--driver": "target.driver",
    "--arch": "target.archs",
    "--gpu": "target.gpus",
    "--platform": "target.platform",
    "--glibc": "target.glibc",
    "--for": "target.files",
}
NOT_IN_PYTHON = {
    "--json": "a function returns records",
    "--verbose": "it is presentation only: a function returns every finding",
    "--shell": "activate changes the running process, and prints no shell code",
    "--undo": "activate changes the running process, and prints no shell code",
    "--no-default": "it serves the fixes that doctor prints",
    "--reason": "it is presentation only",
    "--cpu-ok": "it changes only the exit code",
}


@pytest.mark.parametrize("name", MIRRORED)
def test_a_function_takes_every_option_of_its_command(name):
    taken = {*inspect.signature(getattr(gpu_env, name)).parameters}
    if "target" in taken:
        taken |= {f"target.{field}" for field in inspect.signature(gpu_env.Target).parameters}
    flags = {option.opts[-1] for option in group.get_command(CONTEXT, name).params}
    wanted = {RENAMED.get(f, f.lstrip("-").replace("-", "_")) for f in flags - {*NOT_IN_PYTHON}}
    assert wanted and wanted - taken == set()


def test_no_public_name_is_also_a_module():
    """Importing `gpu_env.NAME` would replace the function of that name."""
    modules = {module.name for module in pkgutil.iter_modules(gpu_env.__path__)}
    assert "checks" in modules and modules & {*gpu_env.__all__} == set()


def test_detect_describes_a_target(tmp_path):
    assert gpu_env.detect(target=gpu_env.Target(driver="535.104.05")).cuda == "12.2"
    (tmp_path / "nodes.csv").write_text("NVIDIA A100, 535.104.05, 8.0\nNVIDIA H200, 580.65.06, 9.0")
    several = gpu_env.Target(files=tmp_path / "nodes.csv")
    assert [host.cuda for host in gpu_env.detect_all(target=several)] == ["12.2", "13.0"]
    with pytest.raises(gpu_env.InputError, match="detect_all"):
        gpu_env.detect(target=several)


def test_resolve_for_a_binary(tmp_path):
    program = library(tmp_path / "program.so", source=opening("libcublas.so.11"))
    target = gpu_env.Target("580.65.06", ("9.0",), "linux-x86_64")
    for given in (program, [str(program)]):
        plan = gpu_env.resolve(target=target, for_binary=given)
        assert plan.kind == "cu118"
        assert {wheel.component for wheel in plan.wheels} == {"cublas", "nvrtc", "runtime"}


def test_repeatable_options_take_lists(small_site, tmp_path):
    wheelhouses = []
    for number, wheel in enumerate(small_site.wheels.glob("*.whl")):
        wheelhouses.append(tmp_path / str(number))
        wheelhouses[-1].mkdir()
        shutil.copy(wheel, wheelhouses[-1])
    common = {"manifest": [small_site.manifest], "offline": True, "smoke": False}
    done = gpu_env.install("site", wheelhouse=wheelhouses, **common)
    assert len(done.environment.plan.wheels) == len(wheelhouses) == 3


def test_connections(large_site, large_index, monkeypatch):
    common = {"manifest": large_site.manifest, "index_url": large_index.url, "smoke": False}
    monkeypatch.setenv("GPU_ENV_CONNECTIONS", "many")
    with pytest.raises(gpu_env.InputError, match="GPU_ENV_CONNECTIONS must be"):
        gpu_env.install("site", **common)
    with pytest.raises(gpu_env.InputError, match="from 1 to 32"):
        gpu_env.install("site", connections=0, **common)

    clients = set()
    large_index.intercept = lambda asked: ".whl" in asked.path and clients.add(asked.client_address)
    gpu_env.install("site", connections=1, **common)
    assert len(clients) == 1


@pytest.fixture
def installed(small_site):
    where = {"manifest": small_site.manifest, "wheelhouse": small_site.wheels}
    return gpu_env.install("site", **where, only="CURAND", smoke=False).environment


def test_smoke_writes_junit(installed, tmp_path):
    gpu_env.smoke(only="load", junit=tmp_path / "new/smoke.xml")
    cases = ElementTree.parse(tmp_path / "new/smoke.xml").iter("testcase")
    assert [case.get("name") for case in cases] == ["load"]
    with pytest.raises(gpu_env.InputError, match="not a regular file"):
        gpu_env.smoke(only="load", junit=tmp_path)


def test_activate_takes_auto(installed, tmp_path, monkeypatch):
    machine = stand_in_driver(tmp_path, driver="535.104.05", cuda="12.2", gpus=[("A100", "8.0")])
    for name, value in machine.items():
        monkeypatch.setenv(name, str(value))
    notebook = [sys.executable, "-c", "import gpu_env; print(*gpu_env.activate('auto'))"]
    loaded = subprocess.check_output(notebook, text=True)
    assert loaded == f"{installed.prefix}/lib/libcurand.so.10\n"

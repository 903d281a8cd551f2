"""The real `cpu` kind: its own linker, its privacy, and what the first release left behind."""

import os
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from gpu_env.activation.formats import FORMATS
from tests.support.cli import PROGRAM
from tests.support.environments import real_wheelhouse
from tests.support.index import Index
from tests.support.shells import run_steps, unpack_module_systems
from tests.support.wheels import shared_library

OLD_LOCK = Path(__file__).parents[1] / "data/released/pylock.cpu.toml"
QUICK = ("--cpu-ok", "--json", "--only", "opencl-determinant")

SQUARES = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, values = cl.CommandQueue(context), np.float32([2, 3])
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
source = "kernel void square(global float *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"
cl.Program(context, source).build().square(queue, (2,), None, buffer)
cl.enqueue_copy(queue, values, buffer)
import os; assert os.environ["POCL_WORK_GROUP_METHOD"] == "cbs"
open("answer", "w").write(str(values.tolist()))
"""


@pytest.fixture
def broken_linkers(tmp_path):
    """Variables that put a failing linker wherever Clang looks for one."""
    folder = tmp_path / "broken"
    folder.mkdir()
    for name in ("ld", "x86_64-conda-linux-gnu-ld"):
        (folder / name).write_text("#!/bin/sh\nexit 1\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.defpath}", "COMPILER_PATH": str(folder)}


@pytest.mark.index
@pytest.mark.parametrize("way", ["run", "activate", "module", "link"])
def test_a_program_computes_with_our_linker(cli, cpu_home, tmp_path, broken_linkers, way):
    (tmp_path / "squares.py").write_text(SQUARES)
    home = {"GPU_ENV_HOME": str(cpu_home)}
    env = broken_linkers | home
    gpu_env, program = shlex.join(PROGRAM), f"{shlex.quote(sys.executable)} squares.py"
    if way == "module":
        cli("module", "--dir", "modules", env=home)
        lmod = unpack_module_systems(tmp_path)["lmod"]
        session = lmod.run("bash", ["module load gpu-env/cpu", program], tmp_path / "modules", env)
    elif way == "link":
        venv.create(tmp_path / "venv", symlinks=True)
        cli("link", "venv", env=home)
        env["PYTHONPATH"] = sysconfig.get_path("platlib")
        session = run_steps("bash", ["venv/bin/python squares.py"], tmp_path, env)
    elif way == "activate":
        session = run_steps("bash", [f'eval "$({gpu_env} activate)"', program], tmp_path, env)
    else:
        session = run_steps("bash", [f"{gpu_env} run -- {program}"], tmp_path, env)
    assert (tmp_path / "answer").read_text() == "[4.0, 9.0]", session.err


@pytest.mark.index
def test_nothing_of_condas_is_on_a_search_path(cli, cpu_prefix):
    names = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH")
    script = f"echo {':'.join(f'${name}' for name in names)}"
    folders = cli("run", "--env", cpu_prefix, "--", "sh", "-c", script).out.strip().split(":")
    ours = {Path(folder) for folder in folders if folder.startswith(str(cpu_prefix))}
    assert ours == {cpu_prefix / "lib"} and not os.listdir(cpu_prefix / "lib")


@pytest.mark.index
def test_the_variables_name_what_the_packages_hold(cli, cpu_prefix):
    script = '"$POCL_PATH_LLVM_SPIRV" --version'
    assert "LLVM version" in cli("run", "--env", cpu_prefix, "--", "sh", "-c", script).out


@pytest.mark.index
def test_files_of_variables_hold_pocls_method(cpu_prefix):
    name, prefix = "POCL_WORK_GROUP_METHOD", str(cpu_prefix)
    assert f"{name}=cbs\n" in FORMATS["dotenv"](prefix, {})
    assert f'ENV {name}="${{{name}:-cbs}}"' in FORMATS["docker"](prefix, {})
    assert f"{name}=cbs\n" in FORMATS["github"](prefix, {})
    assert name not in FORMATS["github"](prefix, {name: "loops"})


@pytest.mark.index
def test_a_lost_linker_is_named_and_no_other_stands_in(cli, cpu_options):
    prefix = Path(cli("install", *cpu_options, "--no-smoke", "--json").json["prefix"])
    next(prefix.glob("opt/pocl/bin/*-ld")).unlink()
    [finding] = cli("smoke", *QUICK, code=1).json["findings"]
    assert "own `ld`" in finding["summary"] and "--repair" in finding["fix"]


@pytest.mark.index
def test_an_old_libstdcxx_gets_a_warning_whose_fix_works(cli, cpu_options, tmp_path):
    prefix = cli("install", *cpu_options, "--no-smoke", "--json").json["prefix"]
    old = tmp_path / "old"
    shared_library(old, "libstdc++.so.6")
    # It stands in only for PoCL's sake: gpu-env's own process may need the real one.
    probe = (
        "import os, sys; from gpu_env.checks.smoke import smoke; import numpy;"
        "from gpu_env.prefix.record import load; from pathlib import Path;"
        "os.environ['LD_LIBRARY_PATH'] = sys.argv[1];"
        "found = smoke(load(Path(sys.argv[2])), only=['opencl-determinant']);"
        "print(*(f'{f.id} {f.status} {f.fix}' for f in found), sep='\\n')"
    )

    def findings(**env):
        command = [sys.executable, "-c", probe, old, prefix]
        return subprocess.check_output(command, env=os.environ | env, text=True).splitlines()

    warning, check = findings()
    assert warning.startswith("opencl-old-libstdcxx warn") and "determinant pass" in check
    preload = shlex.split(warning.split("`")[1])[-1].removeprefix("LD_PRELOAD=")
    assert findings(LD_PRELOAD=preload) == [check]


def test_a_pypi_mirror_alone_gets_a_next_step(cli, tmp_path):
    (tmp_path / "wheels").mkdir()
    with Index(tmp_path / "wheels") as index:
        (tmp_path / "condarc").write_text(f"mirrored_channels:\n  conda-forge: [{index.url}]\n")
        options = ("--kind", "cpu", "--platform", "linux-x86_64", "--index-url", index.url)
        error = cli("install", *options, env={"CONDARC": tmp_path / "condarc"}, code=4).err
    assert all(step in error for step in ("no PyPI mirror", ".condarc", "gpu-env download"))


@pytest.mark.slow
@pytest.mark.index
def test_the_first_releases_lock_installs_and_is_then_replaced(cli, cpu_options):
    wheels = ("--offline", "--wheelhouse", real_wheelhouse("--lock", OLD_LOCK))
    installed = cli("install", "--lock", OLD_LOCK, *wheels, "--no-smoke", "--json")
    next(Path(installed.json["prefix"]).glob("opt/*/pyopencl/.libs/libpocl*")).unlink()
    cli("verify", code=1)
    cli("verify", "--repair", *wheels)
    assert "libpocl" in next(Path(installed.json["prefix"]).glob("etc/OpenCL/*/*.icd")).read_text()
    assert "--replace" in cli("install", *cpu_options, "--no-smoke", code=2).err
    cli("install", *cpu_options, "--no-smoke", "--replace")
    cli("smoke", *QUICK)

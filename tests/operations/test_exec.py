"""`exec` from an empty home, with small libraries under NVIDIA's names."""

import subprocess
import sys

import pytest

from tests.support.cli import PROGRAM
from tests.support.driver import stand_in_driver
from tests.support.environments import gpu_env, small_wheels
from tests.support.execs import CUBLAS, LOAD, names_of
from tests.support.programs import executable, library, mapped
from tests.support.venvs import add_package, add_torch, make_venv

PLAIN, HASHED = "libcudart.so.11.0", "libcudart-e409450e.so.11.0"

pytestmark = pytest.mark.usefixtures("plain_shell")


def test_a_venv_gets_only_what_it_lacks_and_no_default_is_made(cli, execute, tmp_path, home):
    add_package(make_venv(tmp_path / "talk/.venv"), "app", "1", needs=[CUBLAS])
    first = execute("talk/.venv/bin/python", "-c", LOAD)
    assert mapped(first.out, "libcublas")[0].startswith(str(home))
    assert "getting 3 wheels (" in first.err
    assert names_of(cli) == {"talk-cu118": {"runtime", "nvrtc", "cublas"}}
    assert "no default environment" in cli("run", "true", code=2).err


def test_the_second_start_reads_no_program_until_it_changes(cli, execute, tmp_path):
    site = make_venv(tmp_path / "venv")
    add_package(site, "app", "1", needs=[CUBLAS])
    command, env = ("venv/bin/python", "-c", LOAD), {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "elftools" in execute(*command, env=env).err
    again = execute(*command, env=env)
    assert mapped(again.out, "libcublas") and "click" not in again.err

    library(site / "app/ext.so", needs=["libcudnn.so.8", "libcublas.so.11"])
    assert mapped(execute(*command, env=env).out, "libcudnn")
    for name in names_of(cli):
        cli("remove", name)
    assert mapped(execute(*command, env=env).out, "libcudnn")


def test_an_installed_environment_serves_and_stays_the_default(cli, execute, small_cu118, tmp_path):
    cli("install", *small_cu118, "--kind=cu118", "--only=cublas", "--offline", "--no-smoke")
    assert "using cu118" in execute(executable(tmp_path / "one", needs=[CUBLAS])).err
    execute(executable(tmp_path / "two", needs=["libcudnn.so.8", "libcublas.so.11"]))
    assert set(names_of(cli)) == {"cu118", "two-cu118"}
    assert cli("run", "printenv", "GPU_ENV").out.endswith("/envs/cu118\n")


@pytest.mark.parametrize("start", ["#!{}/bin/python", "#!/usr/bin/env -S A=b python", "env"])
def test_a_script_stands_for_its_venv(execute, tmp_path, driver_535, start):
    add_package(make_venv(tmp_path / "venv"), "app", "1", needs=[CUBLAS])
    (script := tmp_path / "train").write_text(f"{start.format(tmp_path / 'venv')}\n{LOAD}")
    script.chmod(0o755)
    command = ("env", "A=b", "python", "-c", LOAD) if start == "env" else (script,)
    env = {"PATH": f"{tmp_path}/venv/bin:{driver_535['PATH']}"}
    assert mapped(execute(*command, env=env).out, "libcublas")


def test_packages_on_pythonpath_count(execute, tmp_path):
    make_venv(tmp_path / "venv")
    add_package(tmp_path / "target", "app", "1", needs=[CUBLAS])
    env = {"PYTHONPATH": tmp_path / "target"}
    assert mapped(execute("venv/bin/python", "-c", LOAD, env=env).out, "libcublas")


def test_a_command_that_needs_nothing_runs_unchanged(cli):
    expected = subprocess.check_output(["env"], text=True)
    for _ in range(2):
        result = cli("exec", "--", "env")
        assert (sorted(result.out.split()), result.err) == (sorted(expected.split()), "")
    cli("exec", "sh", "-c", "exit 7", code=7)
    said = cli("exec", "no-such-command", code=127).err
    assert "no folder on PATH" in said and "warning" not in said
    assert names_of(cli) == {}


def test_a_package_with_its_own_wheels_needs_no_download(cli, execute, tmp_path):
    add_torch(make_venv(tmp_path / "venv"), "2.7.1", "12.6")
    result = execute("venv/bin/python", "-c", "print(1)")
    assert "nothing to download: torch 2.7.1" in result.err and names_of(cli) == {}


def test_compat_is_added_only_where_nothing_else_would_do(cli, tmp_path):
    add_torch(make_venv(tmp_path / "venv"))

    def plan(driver, gpu, code=0):
        options = ("--dry-run", "--json", "--driver", driver, "--gpu", gpu)
        return cli("exec", *options, "--", "venv/bin/python", code=code).json

    assert plan("580.95", "A100")["wheels"] == []
    assert [wheel["component"] for wheel in plan("535.104", "A100")["wheels"]] == ["compat"]
    assert "torch==2.14.1+cu126" in plan("535.104", "RTX 3090", 3)["error"]["hint"]


def test_plug_ins_and_wrappers_ask_for_nothing(cli, tmp_path):
    site = make_venv(tmp_path / "venv")
    add_package(site, "cupy-cuda12x", "13.6.0", module="cupy")
    library(site / "cupy_backends/cuda/libs/nccl.cpython.so", needs=["libnccl.so.2"])
    requires = ['nvidia-cufile-cu12; extra == "all"']
    add_package(site, "cuda-bindings", "12.9.1", module="cuda", requires=requires)
    options = ("--dry-run", "--json", "--driver", "550.54", "--arch", "8.0")
    plan = cli("exec", *options, "venv/bin/python").json
    components = {wheel["component"] for wheel in plan["wheels"]}
    assert plan["kind"] == "cu124" and {"cublas", "cusolver", "nvcc"} <= components
    assert components.isdisjoint({"nccl", "cufile", "cudnn"})


def test_a_cpu_build_is_pointed_out(cli, tmp_path):
    add_torch(make_venv(tmp_path / "venv"), "2.7.1+cpu", None)
    assert "gpu-env advise torch" in cli("exec", "venv/bin/python", "-V").err


@pytest.mark.parametrize("renamed_inside", [False, True])
@pytest.mark.parametrize("program_tag", ["rpath", "runpath"])
@pytest.mark.parametrize("library_tag", ["rpath", "runpath"])
def test_a_bundle_maps_one_copy(execute, tmp_path, renamed_inside, program_tag, library_tag):
    lib = tmp_path / "app/lib"
    library(lib / "libhelper.so")
    soname = HASHED if renamed_inside else PLAIN
    library(lib / HASHED, soname=soname, needs=["libhelper.so"], runpath="$ORIGIN")
    absent = "libcublas-f6acd947.so.11"
    library(lib / "libtorch.so", needs=[HASHED, absent], **{library_tag: "$ORIGIN"})
    needs = [PLAIN, CUBLAS, "libtorch.so"]
    program = executable(tmp_path / "app/main", needs=needs, **{program_tag: "$ORIGIN/lib"})
    before = sorted(lib.iterdir())
    maps = execute(program).out
    assert mapped(maps, "libcudart") == [str(lib / HASHED)]
    assert len(mapped(maps, "libcublas")) == 1 and sorted(lib.iterdir()) == before


def test_rscript_stands_for_its_library(execute, tmp_path):
    library(tmp_path / "library/torch/libs/torchpkg.so")
    library(tmp_path / "library/torch/lib/liblantern.so", needs=["libcublas-f6acd947.so.11"])
    load = f"import ctypes; ctypes.CDLL('{tmp_path}/library/torch/lib/liblantern.so'); print('ok')"
    (rscript := tmp_path / "Rscript").write_text(
        f'#!/bin/sh\n[ "$1" = -e ] && exec echo gpu-env:{tmp_path}/library\n'
        f'exec {sys.executable} -c "{load}"\n'
    )
    rscript.chmod(0o755)
    assert execute(rscript, "fit.R").out == "ok\n"


def test_a_bundle_that_a_script_starts_keeps_its_own_parts(cli, execute, small_cu118, tmp_path):
    cli("install", *small_cu118, "--kind=cu118", "--offline", "--no-smoke")
    lib, part = tmp_path / "app/lib", "libcudnn_ops_infer.so.8"
    library(lib / part)
    library(lib / "libcudnn.so.8", needs=[part], runpath="$ORIGIN")
    executable(tmp_path / "app/main", needs=["libcudnn.so.8", CUBLAS], runpath="$ORIGIN/lib")
    maps = execute("sh", "-c", "app/main", options=["--for-binary=app/main"]).out
    assert mapped(maps, "libcudnn") == [f"{lib}/libcudnn.so.8", f"{lib}/{part}"]
    assert mapped(maps, "libcublas")


def test_a_new_driver_is_noticed(cli, tmp_path):
    add_torch(make_venv(tmp_path / "venv"))
    for driver, cuda, code in (("580.95", "13.0", 0), ("550.54", "12.4", 3)):
        gpus = [("NVIDIA GeForce RTX 3090", "8.6")]
        env = stand_in_driver(tmp_path / "driver", driver=driver, cuda=cuda, gpus=gpus)
        cli("exec", "venv/bin/python", "-V", env=env, code=code)


def test_two_first_starts_at_once_share_one_environment(cli, small_cu118, driver_535, tmp_path):
    program = executable(tmp_path / "main", needs=[CUBLAS])
    command = ["env", *map("=".join, driver_535.items()), *PROGRAM, "exec", *small_cu118]
    command += ["--offline", "--no-smoke", "--", program]
    jobs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [job.wait() for job in jobs] == [0] * 3
    assert list(names_of(cli)) == ["main-cu118"]


@pytest.mark.index
def test_pathfinder_takes_no_newer_major_from_the_system(cli, execute, tmp_path, driver_535):
    add_package(make_venv(tmp_path / "venv"), "app", "1", needs=["libcublas.so.12"])
    names = {name: f"lib{name}.so.12" for name in ("cublas", "cublasLt", "nvrtc")}
    wheels = small_wheels(tmp_path / "cu12", {**names, "runtime": "libcudart.so.12"})
    gpu_env("manifest", "--kind", "site", "--cuda", "12.1", "-o", tmp_path / "site.toml", wheels)
    cu12 = ["--manifest=site.toml", "--kind=site", "--with=cublaslt", "--wheelhouse", wheels]
    pip = [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", tmp_path / "venv"]
    subprocess.run([*pip, "cuda-pathfinder"], check=True)
    system = library(tmp_path / "cuda-13/libcublas.so.13").parent
    env = {"LD_LIBRARY_PATH": f"{system}:{driver_535['LD_LIBRARY_PATH']}"}
    code = "import cuda.pathfinder as p; print(p.load_nvidia_dynamic_lib('cublas').abs_path)"
    assert "/envs/" in execute("venv/bin/python", "-c", code, options=cu12, env=env).out
    cli("link", "venv", "--env", *names_of(cli))
    linked = subprocess.check_output([tmp_path / "venv/bin/python", "-c", code], env=env, text=True)
    assert "/envs/" in linked

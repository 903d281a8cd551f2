"""`run --env auto` and the module gpu-env/auto choose alike."""

import os
import shlex

import pytest

from gpu_env.activation.modules.publish import Choices, write_modules
from gpu_env.model.reporter import Reporter
from tests.support.cli import PROGRAM
from tests.support.driver import stand_in_driver
from tests.support.environments import make_environment
from tests.support.needs import skip_for_hardware
from tests.support.slurm import running_slurm

A100, V100 = ("NVIDIA A100-SXM4-40GB", "8.0"), ("Tesla V100-PCIE-16GB", "7.0")
K80, B200 = ("Tesla K80", "3.7"), ("NVIDIA B200", "10.0")

# The driver, its CUDA, the GPUs, what is taken, and what is said.
NODES = [
    ("580.65.06", "13.0", [A100], "c130", ""),
    ("580.65.06", "13.0", [A100, V100], "c128", ""),
    ("535.104.05", "12.2", [A100], "c121", ""),
    ("525.60.13", "12.0", [A100], "c118", ""),
    ("550.144.03", "12.4", [B200], "c128", "minor-version"),
    ("470.256.02", "11.4", [K80], "c118", "minor-version"),
    ("470.256.02", "12.2", [A100], "c121", ""),
    ("620.1", "13.5", [("NVIDIA Future", "12.2")], "c130", ""),
    ("470.256.02", "11.4", [("GRID K520", "3.0")], None, "no installed environment fits"),
    ("450.51.06", "11.0", [V100], None, "no installed environment fits"),
    ("535.104.05", "12.2", [], "c118", "the default"),
]


@pytest.fixture
def modules(prefixes, tmp_path):
    write_modules(tmp_path / "it's modules", Choices(), Reporter())
    return tmp_path / "it's modules"


@pytest.fixture(autouse=True)
def no_real_driver():
    if os.path.exists("/sys/module/nvidia"):
        skip_for_hardware("the kernel's driver would contradict the stand-in")


def load_auto(system, shell, modules, env):
    session = system.run(shell, ["module load gpu-env", "module unload gpu-env"], modules, env)
    before, loaded, after = session.states
    assert before == after
    return loaded.get("CUDA_HOME"), " ".join(session.err.split())


@pytest.mark.parametrize(("driver", "cuda", "gpus", "name", "note"), NODES)
def test_all_choose_alike(
    cli, module_systems, modules, prefixes, tmp_path, driver, cuda, gpus, name, note
):
    old = driver.startswith("4")
    env = stand_in_driver(tmp_path / "d", driver=driver, cuda=cuda, gpus=gpus, compute_cap=not old)
    done = cli("run", "--env", "auto", "printenv", "CUDA_HOME", env=env, code=0 if name else 3)
    answers = [
        (done.out.strip() or None, done.err),
        load_auto(module_systems["lmod"], "bash", modules, env),
        load_auto(module_systems["modules"], "bash", modules, env),
    ]
    for chosen, said in answers:
        assert chosen == (name and str(prefixes[name]))
        assert note in said and bool(said) == bool(note)


@pytest.mark.parametrize("shell", ["bash", "tcsh"])
def test_a_job_that_reloads_gets_its_own_nodes_choice(system, shell, modules, prefixes, tmp_path):
    stand_in_driver(tmp_path / "node", library=False)
    (tmp_path / "bin").mkdir()
    steps = [
        "module load gpu-env/auto",
        "cp node/nvidia-smi bin",
        "module unload gpu-env",
        "module load gpu-env/auto",
    ]
    session = system.run(shell, steps, modules, {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"})
    before, login, _, unloaded, node = session.states
    assert login["LD_LIBRARY_PATH"] == f"{prefixes['c118']}/lib"
    assert unloaded == before
    assert node["LD_LIBRARY_PATH"] == f"{prefixes['c121']}/lib"


def test_a_batch_job_chooses_on_its_node(module_systems, modules, prefixes, tmp_path):
    module = module_systems["lmod"].definition("bash")
    (tmp_path / "job.sh").write_text(f"""#!/bin/bash
{module}
printenv CUDA_HOME
{shlex.join(PROGRAM)} run --env auto -- printenv CUDA_HOME
module unload gpu-env
module load gpu-env/auto
printenv CUDA_HOME
""")
    login = f"""{module}; module use {shlex.quote(str(modules / "lua"))}; module load gpu-env/auto
        cd {tmp_path}; sbatch --wait --gres=gpu:1 --nodelist=n2 --output=job.log job.sh"""
    with running_slurm() as slurm:
        slurm.set_environment("n2", stand_in_driver(tmp_path / "d"))
        slurm.run("bash", "-c", login)
    chosen = [str(prefixes[name]) for name in ("c118", "c121", "c121")]
    assert (tmp_path / "job.log").read_text().splitlines() == chosen


def test_a_hung_nvidia_smi_gives_the_stated_default(cli, system, prefixes, tmp_path):
    cli("module", "--dir", "modules", "--default", "c121")
    env = stand_in_driver(tmp_path / "d", hang=True, library=False)
    env["GPU_ENV_DRIVER_TIMEOUT"] = "0.5"
    chosen, said = load_auto(system, "bash", tmp_path / "modules", env)
    assert chosen == str(prefixes["c121"])
    assert "no answer in time, so it takes the default, c121" in said


def test_activate_and_gpu_env_take_auto_too(cli, prefixes, tmp_path):
    env = stand_in_driver(tmp_path / "d")
    assert str(prefixes["c121"]) in cli("activate", "--env", "auto", env=env).out
    done = cli("run", "printenv", "GPU_ENV", env={**env, "GPU_ENV": "auto"})
    assert done.out == f"{prefixes['c121']}\n"


def test_auto_needs_something_to_choose(cli):
    assert "GPU_ENV_HOME" in cli("run", "--env", "auto", "true", code=2).err


@pytest.mark.parametrize(("record", "why"), [("{", "damaged"), ('{"version": 99}', "newer")])
def test_an_unreadable_environment_is_named_and_costs_no_other(cli, tmp_path, record, why):
    good, bad = (make_environment(tmp_path, name) for name in ("good", "bad"))
    (bad / "gpu-env.json").unlink()
    (bad / "gpu-env.json").write_text(record)
    chosen = cli("run", "--env", "auto", "printenv", "GPU_ENV", env=stand_in_driver(tmp_path / "d"))
    written = cli("module", "--dir", "m")
    assert chosen.out == f"{good}\n"
    assert sorted(path.name for path in tmp_path.glob("m/tcl/gpu-env/[!.]*")) == ["auto", "good"]
    assert all("bad is left out" in done.err and why in done.err for done in (chosen, written))

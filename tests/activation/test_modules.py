"""The modulefiles, under real Lmod and real Environment Modules."""

import os
import shutil
import stat
from dataclasses import replace

import pytest

from gpu_env.activation.modules.modulefiles import modulefiles
from gpu_env.activation.modules.publish import Choices, write_modules
from gpu_env.activation.owned import write_all
from gpu_env.model.reporter import Reporter
from gpu_env.prefix.record import load
from gpu_env.prefix.variables import ASSIGNMENTS, activated
from tests.support.environments import make_environment

VARIABLES = [assignment.variable for assignment in ASSIGNMENTS if assignment.variable != "PATH"]
STARTS = {
    "unset": {},
    "empty": dict.fromkeys(VARIABLES, ""),
    "set": dict.fromkeys(VARIABLES, "/user's own:/more"),
}


@pytest.fixture
def modules(prefixes, tmp_path):
    write_modules(tmp_path / "modules", Choices(), Reporter())
    return tmp_path / "modules"


def public(state):
    return {name: value for name, value in state.items() if not name.startswith("GPU_ENV_")}


def full_prefix(prefix, template, folder):
    """Write the modules `full` and `auto`, of a prefix that can serve every setting."""
    for assignment in ASSIGNMENTS:
        (prefix / assignment.needs).mkdir(parents=True, exist_ok=True)
    (prefix / "gpu-env.json").write_text("{}")
    environment = replace(load(template), name="full", prefix=prefix)
    texts = modulefiles([environment], environment)
    write_all({folder / "modules" / path: text for path, text in texts.items()})
    return folder / "modules"


@pytest.mark.parametrize("shell", ["bash", "tcsh"])
@pytest.mark.parametrize("start", STARTS)
def test_loading_sets_what_run_sets_and_unloading_restores(system, shell, start, prefix, tmp_path):
    full = tmp_path / "lab's cuda"
    steps = ["module load gpu-env/full", "module load gpu-env/full", "module unload gpu-env"]

    session = system.run(shell, steps, full_prefix(full, prefix, tmp_path), STARTS[start])

    before, loaded, again, after = session.states
    assert public(loaded) == public(again) == public(activated(str(full), before))
    assert after == before


@pytest.mark.parametrize("own", [None, "loops", "cbs"])
def test_pocls_method_yields_to_the_users_own(system, own, prefix, tmp_path):
    name, modules = "POCL_WORK_GROUP_METHOD", full_prefix(tmp_path / "full", prefix, tmp_path)
    switch = "module switch gpu-env/full gpu-env/full"
    steps = ["module load gpu-env/full", switch, "module unload gpu-env"]

    session = system.run("bash", steps, modules, {name: own} if own else {})

    assert [state.get(name) for state in session.states] == [own, own or "cbs", own or "cbs", own]


@pytest.mark.parametrize(
    "name", ['a"] [exec touch owned] "', "a'`touch owned`'\\", "@HELP@ }\\é ]]--"]
)
def test_a_path_stays_text(system, prefix, tmp_path, name):
    modules = full_prefix(tmp_path / name, prefix, tmp_path)
    steps = ["module help gpu-env/full", "module load gpu-env/full", "module unload gpu-env"]
    session = system.run("bash", [*steps, "module load gpu-env/auto"], modules, {"LANG": "C"})
    homes = [state.get("CUDA_HOME") for state in session.states]
    assert homes == [None, None, str(tmp_path / name), None, str(tmp_path / name)]
    assert not list(tmp_path.rglob("owned"))


def test_unloading_keeps_later_changes_and_needs_no_prefix(system, prefix, tmp_path):
    modules = full_prefix(tmp_path / "full", prefix, tmp_path)
    steps = [
        "module load gpu-env/full",
        "export CPATH=/mine:$CPATH; rm -r full",
        "module unload gpu-env",
        "module load gpu-env/full",
    ]
    session = system.run("bash", steps, modules, {"CPATH": "", "CUDA_HOME": "/old"})
    before, *_, after, refused = session.states
    assert after == refused == before | {"CPATH": "/mine"}
    assert "is gone" in " ".join(session.err.split())


def test_switching_leaves_only_the_new_one(system, modules, prefixes):
    steps = ["module load gpu-env/c118", "module swap gpu-env gpu-env/c130", "module purge"]
    before, _, switched, after = system.run("bash", steps, modules, {"CUDA_HOME": "/old"}).states
    assert public(switched) == public(activated(str(prefixes["c130"]), before))
    assert after == before


def test_two_toolkits_are_never_loaded_at_once(system, modules, prefixes):
    (modules / system.form / "cuda").mkdir()
    (modules / system.form / "cuda/12").write_text("#%Module\n")
    beside_ours = system.run("bash", ["module load gpu-env/c121 gpu-env/c130"], modules)
    assert ":" not in beside_ours.states[-1]["LD_LIBRARY_PATH"]
    beside_site = system.run("bash", ["module load cuda/12", "module load gpu-env/c130"], modules)
    assert "CUDA_HOME" not in beside_site.states[-1] and "cuda" in beside_site.err


def test_help_and_whatis_describe_the_environment(system, modules):
    steps = [f"module {verb} gpu-env/c121" for verb in ("help", "whatis", "show")]
    session = system.run("bash", [*steps, "module avail gpu-env"], modules)
    for said in ("runtime 11.8.89", "c121: CUDA 12.1", "CUDA_HOME", "gpu-env/auto"):
        assert said in session.err
    assert "error" not in session.err.lower() and ".auto.sh" not in session.err
    assert session.states[0] == session.states[-1]


def test_files_are_readable_whatever_the_umask(cli, prefixes, tmp_path):
    printed = cli("module", "--dir", "my modules", umask=0o077).out
    assert f"module use '{tmp_path}/my modules/lua'" in printed
    for path in [tmp_path / "my modules", *(tmp_path / "my modules").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o755 if path.is_dir() else 0o644)


def test_only_our_own_files_are_replaced_or_removed(cli, modules):
    lua = modules / "lua/gpu-env"
    shutil.copy(lua / "c118.lua", lua / "removed.lua")
    (lua / "site.lua").write_text("-- the admin's")
    result = cli("module", "--dir", modules, "--json").json
    assert result["removed"] == [str(lua / "removed.lua")]
    assert sorted(map(str, lua.iterdir())) == sorted(
        [str(lua / "site.lua"), *(path for path in result["files"] if "/lua/" in path)]
    )

    cli("module", "--dir", modules, env={"GPU_ENV_HOME": modules / "another"}, code=2)
    (lua / "c121.lua").unlink()
    for text, said in [("mine", "did not write"), ("-- Written by gpu-env, format 2.", "upgrade")]:
        (lua / "c118.lua").write_text(text)
        assert said in cli("module", "--dir", modules, code=2).err
        assert (lua / "c118.lua").read_text() == text and not (lua / "c121.lua").exists()


def test_what_cannot_have_a_module_is_named(cli, tmp_path, home):
    assert "gpu-env install" in cli("module", "--dir", "m", code=2).err
    make_environment(tmp_path, "odd", "--prefix", tmp_path / "[odd]")
    assert "tcsh" in cli("module", "--dir", "m").err
    assert "odd" in cli("module", "--dir", "m", "--default", "other", code=2).err

    os.rename(home / "envs/odd", home / "envs/default")
    assert "reserve" in cli("module", "--dir", "m").err
    assert not list((tmp_path / "m/lua/gpu-env").iterdir())


@pytest.fixture
def site_cuda(system, modules):
    """A site's own modules: a toolkit, and a program that loads it."""
    texts = {
        "cuda/12": "setenv CUDA_HOME /site/cuda\nprepend-path LD_LIBRARY_PATH /site/cuda/lib64",
        "app/1": "module load cuda/12",
    }
    for name, text in texts.items():
        path = modules / system.form / name
        path.parent.mkdir()
        path.write_text(f"#%Module\n{text}\n")
    return modules


@pytest.mark.parametrize(
    ("shell", "rival"),
    [("bash", "cuda/12"), ("bash", "cuda"), ("bash", "app"), ("tcsh", "cuda/12")],
)
def test_a_sites_toolkit_is_refused_or_replaces_ours_aloud(system, site_cuda, shell, rival):
    steps = ["module load gpu-env/c130", f"module load {rival}", f"module unload {rival}"]
    session = system.run(shell, steps, site_cuda, {"CUDA_HOME": "/old"})
    before, ours, both, after = session.states
    assert "conflict" in session.err and "gpu-env" in session.err
    if system.form == "tcl":
        assert ours == both == after
    else:
        assert both == before | {"CUDA_HOME": "/site/cuda", "LD_LIBRARY_PATH": "/site/cuda/lib64"}
        assert "GPU_ENV" not in after


def test_beside_a_sites_toolkit_ours_come_and_go_quietly(system, site_cuda, prefixes):
    steps = [
        *("module load gpu-env/c130", "module load gpu-env/c130", "module update"),
        *("module swap gpu-env gpu-env/c121", "module unload gpu-env"),
        *("module load gpu-env/c121", "module purge", "module load cuda"),
    ]
    session = system.run("bash", steps, site_cuda)
    before, first, again, updated, second, unloaded, _, purged, site = session.states
    assert first == again == updated and first["CUDA_HOME"] == str(prefixes["c130"])
    assert public(second) == public(activated(str(prefixes["c121"]), before))
    assert before == unloaded == purged and site["CUDA_HOME"] == "/site/cuda"
    assert "conflict" not in session.err


def test_a_saved_collection_comes_back(system, site_cuda):
    steps = ["module load gpu-env/c130", "module save", "module purge", "module restore"]
    session = system.run("bash", [*steps, "module unload gpu-env"], site_cuda)
    before, loaded, _, _, restored, after = session.states
    assert restored == loaded and after == before
    assert "conflict" not in session.err


def test_loading_over_an_active_environment_says_so(system, modules, prefix):
    env = {"GPU_ENV_ACTIVE": str(prefix)}
    assert not system.run("bash", ["module load gpu-env/c118"], modules, env).err
    said = system.run("bash", ["module load gpu-env/c130"], modules, env).err
    assert "still active" in " ".join(said.split())

"""Today's program opens what each release stored on the site's day."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_env
from tests.released.frozen import moved
from tests.released.scenario import HELD, LOCAL, SITE, make_venv
from tests.support.index import Index
from tests.support.shells import run_steps
from tests.support.site import files_under, flip_byte, snapshot

ASK = "import ctypes; print(ctypes.CDLL('libcublas.so.11').twice())"
QUICK = ("--no-smoke", "--json")


def test_list_shows_the_environments_and_the_receipt(old, cli, contract):
    then = json.loads(moved(json.dumps(contract["list"]), old))["environments"]
    now = cli("list", "--json").json["environments"]
    assert [row["state"] for row in now] == ["unproven", "failed"]
    for was, row in zip(then, now, strict=True):
        was.pop("reason")
        assert was.items() <= row.items()
    assert "driver-missing" in now[1]["reason"]


def test_the_receipt_is_about_the_files_that_it_saw(old, cli):
    (old / "home/envs/site/lib/libcurand.so.10").unlink()
    assert cli("list", "--json").json["environments"][1]["state"] == "stale"


def test_verify_passes_then_finds_damage_and_repairs_it(old, cli):
    for name in ("site", "lab"):
        findings = cli("verify", "--env", name, "--json").json["findings"]
        assert {finding["status"] for finding in findings} == {"pass"}
    before = snapshot(old / "lab")
    flip_byte(old / "lab/lib/libcudart.so.11.0")
    cli("verify", "--env", "lab", code=1)
    cli("verify", "--env", "lab", "--repair", *LOCAL)
    assert snapshot(old / "lab") == before


@pytest.mark.parametrize("name", ["site", "auto"])
def test_run_loads_its_libraries(old, cli, name):
    assert cli("run", "--env", name, "--", sys.executable, "-c", ASK).out == "84\n"


def test_activate_and_the_prefixs_own_script_set_it_up(old, cli):
    code = cli("activate", "--env", "lab", "--shell", "bash").out
    for step in (code, f"source {shlex.quote(str(old / 'lab/activate.sh'))}"):
        before, during, after = run_steps("bash", [step, "gpu_env_deactivate"], old, {}).states
        assert during["CUDA_HOME"] == str(old / "lab")
        assert after == before


def test_the_api_checks_it(old):
    findings = gpu_env.smoke("lab", only=["load"])
    library = str(old / "lab/lib/libcudart.so.11.0")
    assert [(finding.status, finding.library) for finding in findings] == [("pass", library)]


def test_gc_keeps_what_is_used_and_remove_frees_it(old, cli):
    assert cli("gc", "--json").json["wheels"] == 0
    cli("remove", "site")
    assert cli("gc", "--json").json["wheels"] == 2
    cli("verify", "--env", "lab")
    cli("remove", "lab")
    assert cli("gc", "--json").json["wheels"] == 1
    assert files_under(old / "home") == files_under(old / ".lab.gpu-env") == []


@pytest.mark.parametrize("choice", [SITE, ("--lock", "pylock.toml")], ids=["manifest", "lock"])
def test_the_store_serves_an_install_with_no_other_source(old, cli, choice):
    shutil.rmtree(old / "wheels")
    result = cli("install", *choice, "--name", "new", "--offline", *QUICK).json
    assert (result["kind"], result["downloaded_bytes"]) == ("site", 0)
    for name in ("libcudart.so.11.0", "libcublas.so.11", "libcurand.so.10"):
        assert (old / "home/envs/new/lib" / name).samefile(old / "home/envs/site/lib" / name)


def test_a_records_version_is_no_reason_to_install_again(old, cli):
    prefix = old / "home/envs/site"
    assert cli("install", *SITE, *LOCAL, *QUICK).json["downloaded_bytes"] == 0
    generation = prefix.resolve()
    # Today's files, in a record of the version that the releases gave to wheels alone.
    record = prefix / "gpu-env.json"
    text = record.read_text().replace('"version": 2,', '"version": 1,')
    record.unlink()
    record.write_text(text)
    cli("install", *SITE, *LOCAL, *QUICK)
    assert (prefix.resolve(), record.read_text()) == (generation, text)


def test_the_lock_and_the_record_hold_the_same_plan(old, cli):
    assert cli("diff", "pylock.toml", old / "home/envs/site", "--json").json["same"]


def test_the_download_goes_on_where_it_stopped(old, cli):
    with Index(old / "wheels") as index:
        command = ("install", *SITE, "--only", "curand", "--index-url", index.url, *QUICK)
        result = cli(*command, env={"GPU_ENV_HOME": old / "interrupted"})
    size = next(old.glob("wheels/*curand*")).stat().st_size
    assert result.json["downloaded_bytes"] == size - HELD


@pytest.mark.parametrize("name", ["host.json", "fleet.json"])
def test_a_description_names_the_target(old, cli, name):
    elsewhere = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": ""}
    host = cli("detect", "--for", name, "--json", env=elsewhere).json
    then = json.loads((old / "host.json").read_text())
    for key in ("driver", "cuda", "platform", "glibc"):
        assert host[key] == then[key]
    assert [(gpu["name"], gpu["arch"]) for gpu in host["gpus"]] == [
        ("NVIDIA A100-SXM4-40GB", "8.0")
    ]
    assert gpu_env.resolve(target=gpu_env.Target(files=(old / name,))).kind == "cu121"


@pytest.mark.parametrize("system", ["lmod", "modules"])
def test_the_modules_load_an_old_prefix_and_an_extended_one(module_systems, old, cli, node, system):
    cli("install", *SITE, *LOCAL, "--name", "lab", "--prefix", "lab", *QUICK)
    steps = ["module load gpu-env/lab", "module unload gpu-env", "module load gpu-env/auto"]
    session = module_systems[system].run("bash", steps, old / "modules", {"PATH": node["PATH"]})
    homes = [state.get("CUDA_HOME") for state in session.states]
    assert homes == [None, str(old / "lab"), None, str(old / "home/envs/site")], session.err
    assert (Path(session.states[1]["LD_LIBRARY_PATH"]) / "libcublas.so.11").is_file()


def test_module_knows_the_files_as_its_own(old, cli):
    cli("remove", "lab")
    cli("module", "--dir", "modules")
    cli("module", "--dir", "fresh")
    assert snapshot(old / "modules") == snapshot(old / "fresh")


@pytest.fixture
def site_packages(old):
    return shutil.copytree(old / "link", make_venv(old / "venv"), dirs_exist_ok=True)


def in_venv(root, code):
    return subprocess.run([root / "venv/bin/python", "-c", code], capture_output=True, text=True)


def test_the_venv_link_works_until_unlink(old, cli, site_packages):
    assert in_venv(old, ASK).stdout == "84\n"
    cli("unlink", "venv")
    assert files_under(site_packages) == []


def test_link_replaces_the_venv_link(old, cli, site_packages):
    cli("link", "venv", "--env", "lab")
    assert in_venv(old, "import os; print(os.environ['GPU_ENV'])").stdout == f"{old}/lab\n"


@pytest.mark.parametrize("link", ["the release's", "today's"])
def test_gpu_env_sees_the_users_variables_in_its_own_linked_venv(old, cli, site_packages, link):
    if link == "today's":
        cli("link", "venv", "--env", "site")
    (site_packages / "ours.pth").write_text("\n".join(sys.path))
    unrecognised = ("-c", "from gpu_env.__main__ import main; main()")
    ask = ("run", "--env", "lab", "--", "printenv", "LD_LIBRARY_PATH", "GPU_ENV_OLD_GPU_ENV")
    inside, outside = (
        subprocess.run([python, *unrecognised, *ask], capture_output=True, text=True).stdout
        for python in (old / "venv/bin/python", sys.executable)
    )
    assert f"{old}/lab/lib" in inside and inside == outside

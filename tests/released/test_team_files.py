"""Today's program opens what the second release stored on the team's day."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import tomli_w

from gpu_env.catalog.lock_file import read_lock
from tests.released import team
from tests.released.frozen import SECOND, moved
from tests.released.scenario import make_venv
from tests.support.programs import mapped
from tests.support.shells import run_steps
from tests.support.site import files_under, flip_byte

QUICK = ("--no-smoke", "--json")
MAPS = "import ctypes; ctypes.CDLL({!r}); print(open('/proc/self/maps').read())"


@pytest.fixture
def release():
    return SECOND


@pytest.fixture
def top(old, no_settings, monkeypatch):
    """The team's folder, as its user sees it."""
    for name in team.PROJECTS:
        project = old / "team" / name
        (project / "site-packages").replace(make_venv(project / ".venv"))
    monkeypatch.delenv("XDG_CONFIG_HOME")
    for name, value in team.user(old).items():
        monkeypatch.setenv(name, value)
    return old / "team"


@pytest.fixture
def admin(top, cli):
    return lambda *words, **more: cli(*words, env={"GPU_ENV_HOME": top / "site"}, **more)


def loads(maps, name, prefix):
    """Whether that library came from the prefix, and from nowhere else."""
    paths = mapped(maps, name.partition(".so")[0])
    return len(paths) == 1 and (prefix / "lib" / name).samefile(paths[0])


def statuses(result):
    return {finding["status"] for finding in result.json["findings"]}


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_the_files_are_of_version_2(top):
    for name in ("environment", "export", "entry"):
        assert json.loads(min(top.parent.glob(team.FILES[name])).read_text())["version"] == 2
    for name in ("lock", "project's lock"):
        lock = tomllib.loads((top.parent / team.FILES[name]).read_text())
        assert lock["tool"]["gpu-env"]["format"] == 2


@pytest.mark.parametrize("way", SECOND.contract["settings"])
def test_settings_have_the_same_values_and_sources(top, cli, contract, way):
    folder, variables = team.ways_to_set(top.parent)[way]
    variables |= {"GPU_ENV_TRUST": folder}  # Or a project's `site` is ignored.
    now = {
        row["key"]: row
        for row in cli("config", "--json", cwd=folder, env=variables).json["settings"]
    }
    for row in json.loads(moved(json.dumps(contract["settings"][way]), top.parent)):
        assert row.items() <= now[row["key"]].items()


def test_a_shipped_manifest_gives_the_same_plan(top, cli, contract):
    wheels = cli(*team.FULL, "--json").json["wheels"]
    assert {wheel["filename"] for wheel in wheels} == {*contract["full plan"]}


def test_every_environment_is_listed_and_whole(top, cli):
    rows = cli("list", "--json").json["environments"]
    assert {row["name"]: row["site"] for row in rows} == {
        "kit": str(top / "site"),
        "plain-gpu": None,
        "speech-gpu": None,
    }
    for name in ("kit", "speech-gpu", top / "compat/envs/fwd", top / "export"):
        assert statuses(cli("verify", "--env", name, "--json")) == {"pass"}


def test_the_sites_is_the_default_and_has_its_compilers(top, cli):
    kit = top / "site/envs/kit"
    script = 'nvcc; "$CUDACXX"; "$CC"; "$CXX"; "$CUDAHOSTCXX"; "$NVCC_CCBIN"'
    tools = [line.split()[0] for line in cli("run", "--", "sh", "-ec", script).out.splitlines()]
    assert [tool.rpartition("-")[2] for tool in tools] == ["nvcc"] * 2 + ["gcc"] + ["g++"] * 3
    maps = cli("run", "--", sys.executable, "-c", MAPS.format("libnccl.so.2")).out
    assert loads(maps, "libnccl.so.2", kit)


def test_an_archives_file_and_link_are_repaired(top, admin):
    kit = top / "site/envs/kit"
    before = (kit / "lib/libnccl.so.2").read_bytes()
    (kit / "lib/libnccl.so.2").unlink()
    flip_byte(kit / "lib/libnccl.so.2.21")
    admin("verify", code=1)
    admin("verify", "--repair")
    assert (kit / "lib/libnccl.so.2").read_bytes() == before


def test_gc_keeps_the_archives_until_they_are_unused(top, admin):
    assert admin("gc", "--json").json["wheels"] == 0
    admin("remove", "kit")
    assert admin("gc", "--json").json["wheels"] == 6
    assert files_under(top / "site") == []


@pytest.fixture
def no_packages(top):
    for folder in ("wheels", "parts/archives"):
        shutil.rmtree(top.parent / folder)
        (top.parent / folder).mkdir()


@pytest.mark.parametrize(
    "choice", [team.KIT, ("--lock", "team/pylock.kit.toml")], ids=["kind", "lock"]
)
def test_the_store_serves_archives_with_no_other_source(top, admin, no_packages, choice):
    done = admin("install", *choice, "--name", "new", *QUICK).json
    assert admin("diff", done["prefix"], top / "site/envs/kit", "--json").json["same"]
    assert output(f"{done['prefix']}/bin/nvcc") == "nvcc answers\n"


def test_a_sites_own_archives_serve_users_once_their_listing_is_pinned(top, cli, no_packages):
    install = ("install", *team.KIT, "--name", "new", *QUICK)
    assert "alone can vouch" in cli(*install, code=4).err
    manifest = top.parent / "parts/kit.toml"
    kit = tomllib.loads(manifest.read_text())
    for archive in (archive for row in kit["wheels"] for archive in row.get("archives", ())):
        entry = top / f"site/store-v1/entries/{archive['sha256']}/entry.json"
        archive["listing"] = json.loads(entry.read_text())["digest"]
    manifest.write_text(tomli_w.dumps(kit))
    prefix = cli(*install).json["prefix"]
    assert output(f"{prefix}/bin/nvcc") == "nvcc answers\n"


def test_the_lock_finds_nvidias_archive_in_a_mirror(top, cli):
    folder = top / "mirror/cuda_nvcc/linux-x86_64"
    folder.mkdir(parents=True)
    shutil.move(top.parent / f"parts/archives/{team.NVCC}.tar.xz", folder)
    shutil.rmtree(top / "site/store-v1")
    command = ("install", "--lock", "team/pylock.kit.toml", "--name", "new", *QUICK)
    cli(*command, code=4)
    prefix = cli(*command, env={"GPU_ENV_NVIDIA_MIRROR": top / "mirror"}).json["prefix"]
    assert output(f"{prefix}/bin/nvcc") == "nvcc answers\n"


def test_an_old_driver_gets_compat_from_run_and_from_the_prefixs_script(top, cli, node):
    fwd = top / "compat/envs/fwd"
    ask = shlex.join([sys.executable, "-c", MAPS.format("libcuda.so.1")])
    by_run = cli("run", "--env", fwd, "--", "sh", "-c", ask).out
    by_script = output("bash", "-c", f'source "$0" && {ask}', fwd / "activate.sh")
    for maps in (by_run, by_script):
        assert loads(maps, "libcuda.so.1", fwd / "compat")


@pytest.mark.parametrize("system", ["lmod", "modules"])
def test_the_named_modules_load(module_systems, top, node, system):
    steps = ["module load cuda/11.8", "module unload cuda", "module load cuda/auto"]
    session = module_systems[system].run("bash", steps, top / "modules", {"PATH": node["PATH"]})
    nvcc = str(top / "site/envs/kit/bin/nvcc")
    assert [state.get("CUDACXX") for state in session.states] == [None, nvcc, None, nvcc]


def test_module_takes_the_named_ones_back_as_its_own(top, admin):
    admin("install", "--kind", "kit", "--name", "other", *QUICK)
    admin("remove", "kit")
    admin("module", "--dir", "team/modules", "--name", "cuda/{name}")
    assert sorted(path.name for path in top.glob("modules/*/cuda/[!.]*")) == [
        *("auto", "auto.lua", "other", "other.lua")
    ]


def in_speech(top):
    return output(top / "speech/.venv/bin/python", "-c", MAPS.format("libcublas.so.11"))


def test_the_project_is_still_synced(top, cli):
    own = top / "home/envs/speech-gpu"
    assert loads(in_speech(top), "libcublas.so.11", own)
    inside = cli("run", "--", "printenv", "GPU_ENV", cwd=top / "speech")
    assert (inside.out, inside.err) == (f"{own}\n", "")
    with (top / "speech/pylock.gpu.toml").open("a") as lock:
        lock.write("# pulled\n")
    assert "gpu-env sync" in cli("run", "--", "true", cwd=top / "speech", code=2).err


@pytest.mark.parametrize("options", [[], ["--locked"]], ids=["sync", "--locked"])
@pytest.mark.parametrize("name", team.PROJECTS)
def test_sync_keeps_the_lock_and_the_environment(top, cli, name, options):
    lock = top / name / "pylock.gpu.toml"
    before, plan = lock.read_text(), read_lock(lock)
    done = cli("sync", *options, *QUICK, cwd=top / name).json
    assert (done["prefix"], done["downloaded_bytes"]) == (f"{top}/home/envs/{name}-gpu", 0)
    without_local_paths = re.sub(r'url = "file:.*/', 'path = "', before)
    assert lock.read_text() == (before if options else without_local_paths)
    assert read_lock(lock) == plan
    assert loads(in_speech(top), "libcublas.so.11", top / "home/envs/speech-gpu")


@pytest.mark.parametrize("options", [[], ["--locked"]], ids=["sync", "--locked"])
def test_sync_keeps_a_lock_in_format_1(top, cli, options):
    lock = top / "plain/pylock.gpu.toml"
    before = lock.read_text()
    assert "format = 1" in before
    cli("sync", *options, *QUICK, cwd=lock.parent)
    assert lock.read_text() == before


def test_the_projects_lock_serves_a_colleague(top, cli):
    colleague = {"GPU_ENV_HOME": top / "colleague"}
    done = cli("sync", "--locked", *QUICK, cwd=top / "speech", env=colleague).json
    assert cli("diff", done["prefix"], top / "home/envs/speech-gpu", "--json").json["same"]
    assert loads(in_speech(top), "libcublas.so.11", top / done["prefix"])


def test_unlink_leaves_only_the_projects_packages(top, cli):
    cli("unlink", "team/speech/.venv")
    left = {path.name for path in top.glob("speech/.venv/lib/*/site-packages/*")}
    assert left == {"app", "app-1.dist-info"}


def test_exec_starts_the_program_beside_its_old_answers_and_installs_nothing(top, cli):
    assert [*top.glob("home/exec/*.json")] and [*top.glob("home/exec/links-*/*")]
    before = sorted(top.glob("home/envs/*"))
    for _ in ("worked out", "remembered"):
        maps = cli("exec", "--no-smoke", "--", "parts/train").out
        [runtime] = mapped(maps, "libcudart")
        assert runtime.startswith(f"{top}/")
    assert sorted(top.glob("home/envs/*")) == before


def test_the_exported_folder_stands_alone_and_is_an_environment(top, cli):
    export = (top / "export").rename(top / "moved")
    assert output(export / "run", "nvcc") == "nvcc answers\n"
    steps = [f"source {shlex.quote(str(export / 'activate.sh'))}"]
    assert run_steps("bash", steps, top, {}).states[1]["CUDA_HOME"] == str(export)
    maps = cli("run", "--env", export, "--", sys.executable, "-c", MAPS.format("libnccl.so.2")).out
    assert loads(maps, "libnccl.so.2", export)
    flip_byte(export / "lib/libcublas.so.11")
    cli("verify", "--env", export, code=1)


def test_the_exported_tar_serves_its_program(top, cli):
    (top / "image").mkdir()
    subprocess.run(["tar", "-xf", top / "train.tar.gz"], cwd=top / "image", check=True)
    program = top.parent / "parts/train"
    for maps in (
        output(top / "image/run", program),
        cli("run", "--env", top / "image", program).out,
    ):
        assert loads(maps, "libcudart.so.11.0", top / "image")
    assert statuses(cli("verify", "--env", top / "image", "--json")) == {"pass"}


def test_the_old_environment_can_be_exported(top, cli):
    cli("export", "new", "--env", "kit")
    assert output(top.parent / "new/run", "gcc").endswith("gcc answers\n")

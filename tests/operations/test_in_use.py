"""`remove` deletes nothing that a venv, a module or a job uses."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import PROGRAM
from tests.support.file_systems import remount, small_disk
from tests.support.jobs import LATE, PATH, follow, waiting
from tests.support.shells import unpack_module_systems
from tests.support.site import files_under, snapshot
from tests.support.users import ALICE, BOB, needs_root, public_folder, public_program, run_as
from tests.support.venvs import make_venv

pytestmark = pytest.mark.usefixtures("plain_shell")


@pytest.fixture
def install(cli, small_site):
    def run(name, *options, **more):
        words = [*small_site.install, *small_site.local, "--name", name, *options]
        return cli(*words, **more).json["prefix"]

    return run


@pytest.fixture
def prefix(install):
    return install("site")


@pytest.fixture
def venv(cli, tmp_path, prefix):
    folder = tmp_path / "work/it's $my/venv"
    make_venv(folder)
    cli("link", folder)
    return folder


def refusal(cli, name="site", **options):
    return cli("remove", name, "--json", code=1, **options).json["error"]


def used_by(cli, **options):
    rows = cli("list", "--json", **options).json["environments"]
    return {row["name"]: [(use["kind"], use["path"]) for use in row["used_by"]] for row in rows}


def stop_following(home):
    """As for modules that an earlier release, or another home, has published."""
    shutil.rmtree(home / "published", ignore_errors=True)


def forget_records(home):
    """As if an earlier release had made everything."""
    stop_following(home)
    for file in [*home.glob("uses/*"), *home.glob("envs/.*/use-*")]:
        file.unlink()


def test_a_linked_venv_blocks_until_the_printed_command_is_run(cli, home, venv):
    assert used_by(cli) == {"site": [("venv", str(venv))]}
    [use] = cli("list", "--json").json["environments"][0]["used_by"]
    assert use["steps"] == [{"run": ["gpu-env", "unlink", str(venv)]}]
    assert f"used by the venv {venv}" in cli("list").out
    assert follow(refusal(cli)["hint"]) == [["gpu-env", "unlink", str(venv)]]
    cli("remove", "site")
    cli("gc")
    assert files_under(home) == []


@pytest.mark.parametrize("end", ["deleted", "made again", "linked elsewhere"])
def test_a_use_that_has_ended_does_not_block(cli, home, install, venv, end):
    assert used_by(cli)["site"]
    if end == "linked elsewhere":
        other = {"GPU_ENV_HOME": home.with_name("other")}
        install("other", env=other)
        cli("link", venv, env=other)
    else:
        shutil.rmtree(venv)
    if end == "made again":
        make_venv(venv)
    cli("remove", "site")


def test_gc_forgets_only_the_uses_that_have_ended(cli, home, venv):
    cli("gc")
    refusal(cli)
    shutil.rmtree(venv)
    cli("gc")
    assert not list(home.rglob("use-*"))


def test_a_venv_is_followed_where_a_folder_was_renamed(cli, venv):
    moved = venv.parent.rename(venv.parent.with_name("new")) / "venv"
    cli("gc")
    assert follow(refusal(cli)["hint"]) == [["gpu-env", "unlink", str(moved)]]


def test_a_link_through_another_path_counts(cli, home, tmp_path, install):
    install("site", "--prefix", "cuda")
    make_venv(tmp_path / "far/venv")
    cli("link", "far/venv", "--env", home / "envs/site")
    assert "far/venv" in refusal(cli)["cause"]


def test_a_link_outlasts_a_forced_removal_and_a_new_install(cli, install, venv):
    assert str(venv) in cli("remove", "site", "--force").err
    install("site")
    assert str(venv) in refusal(cli)["cause"]


def test_unrecorded_links_and_modules_in_view_are_noticed(cli, home, tmp_path, venv):
    cli("module", "--dir", "modules")
    forget_records(home)
    assert used_by(cli) == {"site": []}
    assert str(venv) in refusal(cli, env={"VIRTUAL_ENV": venv})["cause"]
    assert str(venv) in refusal(cli, cwd=venv.parent)["cause"]
    assert "modules" in refusal(cli, env={"MODULEPATH": f"/x:{tmp_path}/modules/tcl"})["cause"]


def test_an_unmounted_venv_counts(cli, tmp_path, prefix):
    with small_disk(tmp_path / "disk", "2m") as disk:
        make_venv(disk / "venv")
        cli("link", disk / "venv")
    cli("gc")
    assert f"{disk} is not mounted" in refusal(cli)["cause"]


def test_a_damaged_record_is_passed_over_and_a_newer_one_counts(cli, home, prefix):
    file = home / "envs/.site.gpu-env/use-1.json"
    file.write_text('{"version": 2}')
    assert "upgrade gpu-env" in refusal(cli)["hint"]
    file.write_text("\0\0")
    cli("remove", "site")


def test_links_made_at_once_are_all_known(cli, tmp_path, prefix):
    folders = [make_venv(tmp_path / f"{number}/venv").parents[2] for number in range(4)]
    jobs = [subprocess.Popen([*PROGRAM, "link", folder]) for folder in folders]
    assert [job.wait() for job in jobs] == [0] * 4
    assert sorted(used_by(cli)["site"]) == [("venv", str(folder)) for folder in folders]


def test_a_link_from_a_read_only_home_is_known_to_the_owner(cli, tmp_path, prefix):
    make_venv(tmp_path / "far/venv")
    with small_disk(tmp_path / "theirs", "1m") as theirs:
        remount(theirs, "ro")
        assert not cli("link", "far/venv", "--env", prefix, env={"GPU_ENV_HOME": theirs}).err
    assert "far/venv" in refusal(cli)["cause"]


def test_with_nowhere_to_record_it_link_works_and_says_so(cli, home, tmp_path, install):
    make_venv(tmp_path / "venv")
    with small_disk(home, "2m"):
        install("site")
        remount(home, "ro")
        assert "may not see" in cli("link", "venv").err


def test_modules_block_and_the_printed_command_keeps_the_others(cli, home, tmp_path, install):
    for name in ("a", "b", "unpublished"):
        install(name)
    install("site", "--prefix", "lab's [cuda]")
    options = ["--name", "cuda/v-{name}", "--default", "a", "--env", "a", "--env", "b"]
    cli("module", "--dir", "my modules", *options, "--env", "site")
    stop_following(home)
    cli("remove", "unpublished")
    follow(refusal(cli)["hint"])
    cli("remove", "site")
    cli("module", "--dir", "fresh", *options)
    assert snapshot(tmp_path / "my modules") == snapshot(tmp_path / "fresh")


@pytest.mark.parametrize("system", ["lmod", "modules"])
def test_auto_blocks_alone_and_then_loads_another(cli, home, tmp_path, install, system):
    other = install("other")
    install("site")
    cli("module", "--dir", "modules")
    stop_following(home)
    for file in tmp_path.glob("modules/*/gpu-env/site*"):
        file.unlink()
    follow(refusal(cli)["hint"])
    cli("remove", "site")
    loader = unpack_module_systems(tmp_path)[system]
    session = loader.run("bash", ["module load gpu-env"], tmp_path / "modules")
    assert session.states[1]["GPU_ENV"] == other
    follow(refusal(cli, "other")["hint"])
    cli("remove", "other")
    assert not list(tmp_path.glob("modules/*/gpu-env/*"))


def test_deleted_modules_do_not_block(cli, home, tmp_path, prefix):
    cli("module", "--dir", "modules")
    stop_following(home)
    refusal(cli)
    shutil.rmtree(tmp_path / "modules")
    cli("remove", "site")


def test_a_job_that_has_loaded_nothing_blocks(cli, prefix):
    with waiting(*PROGRAM, "run", "--", sys.executable, "-c", LATE) as job:
        assert f"process {job.pid}" in refusal(cli)["cause"]
        assert [kind for kind, _ in used_by(cli)["site"]] == ["job"]
        assert job.communicate("\n")[0] == "42\n"
    cli("remove", "site")


def test_a_job_with_a_title_of_its_own_blocks(cli, prefix):
    titled = f"import setproctitle; setproctitle.setproctitle('worker'); {LATE}"
    with waiting(*PROGRAM, "run", "--", sys.executable, "-c", titled) as job:
        assert f"process {job.pid}" in refusal(cli)["cause"]
        assert job.communicate("\n")[0] == "42\n"


def test_a_python_blocks_although_its_venv_was_unlinked_since(cli, venv):
    with waiting(venv / "bin/python", "-c", LATE) as job:
        cli("unlink", venv)
        assert f"process {job.pid}" in refusal(cli)["cause"]
        assert job.communicate("\n")[0] == "42\n"


def test_a_python_with_an_older_hook_and_no_record_blocks(cli, home, venv):
    forget_records(home)
    closing = f"import os; os.closerange(3, 99); {LATE}"
    with waiting("python", "-c", closing, env={"PATH": str(venv / "bin")}) as job:
        assert f"process {job.pid}" in refusal(cli)["cause"]


def test_an_activated_shell_and_its_pipeline_do_not_block(cli, prefix):
    with waiting(*PROGRAM, "run", "--", sys.executable, "-c", LATE):
        refusal(cli)
    idle = subprocess.Popen([*PROGRAM, "run", "--", "bash"], stdin=-1, stdout=-1)
    with idle:
        os.write(idle.stdin.fileno(), b"echo\n")
        idle.stdout.readline()
        script = "set -o pipefail; gpu-env remove site | cat | cat"
        cli("run", "--", "bash", "-c", script, env={"PATH": PATH})
    assert not os.path.lexists(prefix)


def test_a_job_in_an_environment_with_the_same_files_does_not_block(cli, home, install, prefix):
    other = install("other")
    assert os.path.samefile(*(f"{each}/lib/libcublas.so.11" for each in (prefix, other)))
    loaded = f"import ctypes; ctypes.CDLL('libcublas.so.11'); {LATE}"
    with waiting(*PROGRAM, "run", "--env", "other", "--", sys.executable, "-c", loaded):
        refusal(cli, "other")
        assert cli("remove", "site", "--json").json["kept_bytes"] == 0
    assert not (home / "envs/.site.gpu-env").exists()


@needs_root
def test_colleagues_with_homes_of_their_own(small_site):
    with public_folder() as folder:
        program, python = public_program(folder), f"/usr/bin/python3.{sys.version_info.minor}"
        shutil.copytree(small_site.wheels.parent, folder / "kind").chmod(0o755)
        prefix, venv = folder / "cuda", folder / f"{BOB}/venv"

        def run(user, *words, code=0):
            done = run_as(user, [*program, *words], home=folder / str(user), groups=[61000])
            assert done.returncode == code, done.stderr
            return done

        install = ["install", "--manifest", folder / "kind/site.toml", "--kind", "site"]
        install += ["--wheelhouse", folder / "kind/wheels", "--offline", "--no-smoke"]
        run(ALICE, *install, "--prefix", prefix)
        run_as(BOB, [python, "-m", "venv", "--without-pip", venv], home=venv.parent)
        assert not run(BOB, "link", venv, "--env", prefix).stderr

        os.chown(folder / ".cuda.gpu-env", ALICE, 61000)
        (folder / ".cuda.gpu-env").chmod(0o2775)
        run(BOB, "link", venv, "--env", prefix)
        assert f"{venv} (it cannot be read" in run(ALICE, "remove", "site", code=1).stderr
        run(BOB, "unlink", venv)

        # His job may be in either, since they share their files. So hers goes, and the files stay.
        run(ALICE, *install, "--name", "twin", "--prefix", folder / "twin")
        loaded = f"import ctypes; ctypes.CDLL('{folder}/twin/lib/libcublas.so.11'); {LATE}"
        with waiting(python, "-c", loaded, user=BOB, cwd="/", env={}):
            assert json.loads(run(ALICE, "remove", "site", "--json").stdout)["kept_bytes"]
        run(ALICE, "gc")
        assert not os.path.lexists(prefix) and not (folder / ".cuda.gpu-env").exists()

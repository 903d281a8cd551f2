import os
import shutil
from pathlib import Path

import pytest

from tests.support.driver import no_real_driver, stand_in_driver
from tests.support.environments import make_environment
from tests.support.site import files_under, make_site, site_of, snapshot
from tests.support.wheels import build_wheel


def test_an_install_wires_one_flat_prefix(cli, home, small_site, small_index):
    result = cli(*small_site.install, "--index-url", small_index.url).json

    assert result["kind"] == "site"
    assert result["prefix"] == str(home / "envs/site")
    assert result["downloaded_bytes"] == small_site.size
    tree = snapshot(result["prefix"])
    assert tree["lib64"] == ("lrwxrwxrwx", "lib")
    assert tree["lib/libcublas.so"] == ("lrwxrwxrwx", "libcublas.so.11")
    assert tree["lib/libcublas.so.11"][0] == "-r-xr-xr-x"
    assert tree["include/cublas.h"][0] == "-r--r--r--"
    assert "licenses/nvidia-cublas-cu11/License.txt" in tree
    assert not any("__init__" in path for path in tree)
    assert (home / "envs/site/version.txt").read_text() == "CUDA Version 11.8.89\n"


def test_a_second_environment_shares_the_store(cli, home, small_site, small_index):
    cli(*small_site.install, "--index-url", small_index.url)
    assert cli(*small_site.install, "--name", "two", "--offline").json["downloaded_bytes"] == 0
    library = "lib/libcublas.so.11"
    assert (home / "envs/two" / library).samefile(home / "envs/site" / library)


def test_an_environment_outlives_the_store(cli, home, small_site):
    cli(*small_site.install, *small_site.local)
    shutil.rmtree(home / "store-v1")
    cli("verify")


def test_installing_the_same_again_changes_nothing(cli, home, small_site):
    cli(*small_site.install, *small_site.local)
    before = os.readlink(home / "envs/site")
    cli(*small_site.install, "--offline")
    assert os.readlink(home / "envs/site") == before


def test_installing_over_a_name_adds_but_does_not_drop(cli, home, small_site):
    cli(*small_site.install, *small_site.local, "--only", "runtime")
    cli(*small_site.install, *small_site.local, "--only", "runtime,cublas")

    said = cli(*small_site.install, *small_site.local, "--only", "runtime").err
    assert "keeps" in said and "--replace" in said
    assert (home / "envs/site/lib/libcublas.so").exists()

    cli(*small_site.install, *small_site.local, "--only", "runtime", "--replace")
    assert not (home / "envs/site/lib/libcublas.so").exists()


def test_installing_over_a_name_does_not_change_a_version(cli, tmp_path):
    site = make_site(tmp_path / "site")
    cli(*site.install, *site.local)
    site.wheel("curand").unlink()
    build_wheel(site.wheels, "nvidia-curand-cu11", "12.0", {"nvidia/curand/include/new.h": b"1"})
    site.manifest.unlink()
    site_of(site.wheels)
    assert "change curand from 11.8.89 to 12.0" in cli(*site.install, *site.local, code=2).err


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--kind", "cu999"], 2, "cu999"),
        (["--kind", "cu130", "--driver", "535.104.05"], 3, "580.65.06"),
        (["--kind", "cu118", "--name", "auto"], 2, "reserved"),
        (["--kind", "cu118", "--name", "../up"], 2, "letters"),
        (["--kind", "cu118", "--name", ""], 2, "letters"),
        (["--kind", "cu118", "--prefix", "a:b"], 2, "':'"),
        (["--kind", "cu118", "--prefix", "a$b"], 2, "'$'"),
        (["--kind", "cu118", "--prefix", "/proc/nowhere/cuda"], 1, "cannot write"),
        (["--kind", "cu118", "--platform", "windows-x86_64"], 2, "gpu-env download"),
        (["--kind", "cu118", "--lock", "pylock.toml"], 2, "--lock"),
        (["--kind", "cu118", "--wheelhouse", "nowhere"], 2, "no such folder"),
        (["--kind", "cu118", "--wheelhouse", "x" * 300], 2, "cannot use the wheelhouse"),
        (["--kind", "cu118", "--adopt", "x" * 300], 2, "cannot adopt"),
        (["--kind", "cu118", "--adopt", "nowhere"], 2, "cannot adopt"),
        (["--kind", "cu118", "--offline", "--prefix", "new"], 4, "gpu-env download"),
        (["--kind", "cu118", "--index-url", "pypi.example/simple"], 2, "https://"),
    ],
)
def test_a_refusal_has_a_cause_and_a_hint_and_leaves_nothing(cli, tmp_path, options, code, words):
    result = cli("install", "--only", "runtime", "--json", *options, code=code)
    assert words in result.err
    assert result.json["error"]["cause"] and result.json["error"]["hint"]
    assert files_under(tmp_path) == []


def test_a_custom_prefix_is_known_by_name(cli, tmp_path, small_site):
    result = cli(*small_site.install, *small_site.local, "--prefix", "it's here/cuda").json
    assert result["prefix"] == str(tmp_path / "it's here/cuda")
    assert cli("verify", "--env", "site", "--json").json["prefix"] == result["prefix"]


def test_a_second_prefix_gets_a_free_name_but_never_takes_one(cli, small_site):
    cli(*small_site.install, *small_site.local, "--prefix", "one")
    assert cli(*small_site.install, "--prefix", "two").json["name"] == "site-2"
    assert cli(*small_site.install, "--prefix", "two").json["name"] == "site-2"
    assert "taken" in cli(*small_site.install, "--prefix", "three", "--name", "site", code=2).err


def test_an_empty_folder_is_filled_and_not_replaced(cli, tmp_path, small_site):
    folder = tmp_path / "given"
    folder.mkdir(mode=0o750)
    before = folder.stat()
    cli(*small_site.install, *small_site.local, "--prefix", folder, "--only", "runtime")
    cli(*small_site.install, *small_site.local, "--prefix", folder)
    assert (folder / "lib64/libcublas.so").is_file()

    (folder / "lib").unlink()
    cli("verify", code=1)
    cli("verify", "--repair", "--offline")
    cli("remove", "site")
    assert os.listdir(folder) == []
    assert (folder.lstat().st_ino, folder.lstat().st_mode) == (before.st_ino, before.st_mode)


@pytest.mark.parametrize("kind", ["folder", "file", "link", "dangling link"])
def test_what_we_did_not_make_is_never_overwritten(cli, tmp_path, small_site, kind):
    theirs = tmp_path / "theirs"
    (theirs / "folder").mkdir(parents=True)
    (theirs / "folder/thesis.tex").write_text("three years")
    (theirs / "file").write_text("notes")
    (theirs / "link").symlink_to("folder")
    (theirs / "dangling link").symlink_to("unmounted")
    before = snapshot(theirs)

    options = ["--prefix", theirs / kind, "--replace", "--force"]
    assert "did not make" in cli(*small_site.install, *small_site.local, *options, code=2).err
    cli("remove", theirs / kind, "--force", code=2)
    assert snapshot(theirs) == before


def test_a_prefix_inside_another_is_refused(cli, home, small_site):
    cli(*small_site.install, *small_site.local)
    result = cli(*small_site.install, "--prefix", home / "envs/site/lib/more", code=2)
    assert "inside the environment" in result.err


def test_the_default_environment_is_the_variable_then_the_last_installed(cli, tmp_path):
    first, second = (make_environment(tmp_path, name) for name in ("one", "two"))
    assert cli("verify", "--json").json["prefix"] == str(second)
    assert cli("verify", "--json", env={"GPU_ENV": "one"}).json["prefix"] == str(first)
    assert "one, two" in cli("verify", "--env", "three", code=2).err


def test_two_wheels_that_disagree_on_a_file_are_refused(cli, home, tmp_path):
    for name in ("one", "two"):
        build_wheel(tmp_path / "wheels", name, "1", {f"nvidia/{name}/include/a.h": name.encode()})
    site = site_of(tmp_path / "wheels")
    assert "include/a.h" in cli(*site.install, *site.local, code=1).err
    assert not (home / "envs/site").exists()


def test_an_install_for_another_machine_does_not_fail_on_this_one(cli, tmp_path, small_site):
    old = stand_in_driver(tmp_path / "driver", driver="390.157", cuda="9.1")
    arguments = [*small_site.choose, *small_site.local, "--driver", "535.104.05", "--json"]
    [finding] = cli("install", *arguments, env=old).json["findings"]
    assert finding["status"] == "skip" and "390.157" in finding["summary"]


@pytest.mark.index
@no_real_driver
def test_nvidias_wheels_install_from_the_index_and_say_what_did_not_run(cli):
    result = cli("install", "--kind", "cu118", "--only", "runtime,nvrtc", "--json")
    statuses = {finding["id"]: finding["status"] for finding in result.json["findings"]}
    assert (statuses["load"], statuses["nvrtc"]) == ("pass", "pass")
    assert (statuses["determinant"], statuses["mnist"]) == ("skip", "skip")
    assert not Path(result.json["prefix"], "lib/libOpenCL.so.1").exists()
    cli("smoke", code=5)
    cli("verify")


def test_two_paths_to_one_prefix_are_one_environment(cli, tmp_path, small_site):
    (tmp_path / "real").mkdir()
    (tmp_path / "alias").symlink_to("real")
    cli(*small_site.install, *small_site.local, "--prefix", "alias/cuda")
    assert cli(*small_site.install, "--prefix", "real/cuda").json["name"] == "site"
    cli("remove", "alias/cuda")
    assert cli("list", "--json").json["environments"] == []


def test_a_prefix_among_the_names_follows_their_rules(cli, home, tmp_path, small_site):
    (tmp_path / "alias").symlink_to("home")
    install = [*small_site.install, *small_site.local, "--prefix"]
    cli(*install, "alias/envs/site")
    cli("verify", "--env", "site")
    assert "reserved" in cli(*install, home / "envs/auto", code=2).err
    assert "after its folder" in cli(*install, home / "envs/one", "--name", "two", code=2).err


def test_a_home_called_dot_gpu_env_does_not_make_its_parent_a_prefix(cli, tmp_path, small_site):
    env = {"GPU_ENV_HOME": tmp_path / ".gpu-env"}
    cli(*small_site.install, *small_site.local, env=env)
    before = files_under(tmp_path)
    cli(*small_site.install, "--prefix", ".", env=env, code=2)
    cli("remove", tmp_path, env=env, code=2)
    assert files_under(tmp_path) == before


@pytest.mark.parametrize(("options", "name"), [(["--name", "mine"], "mine"), ([], "opencl")])
def test_another_kind_keeps_a_name_that_the_user_chose(cli, small_site, options, name):
    cli(*small_site.install, *small_site.local, "--prefix", "cuda", *options)
    other = ["--kind", "opencl", "--prefix", "cuda", "--replace", "--no-smoke", "--json"]
    assert cli("install", *other).json["name"] == name


def test_a_reinstall_says_where_it_leaves_the_users_files(cli, home, small_site):
    cli(*small_site.install, *small_site.local, "--only", "runtime")
    old = (home / "envs/site").resolve()
    (old / "lib/libmine.so").write_text("mine")
    warnings = cli(*small_site.install, *small_site.local).err
    assert "lib/libmine.so" in warnings and str(old) in warnings
    assert (old / "lib/libmine.so").read_text() == "mine"


def test_what_is_in_the_way_in_a_given_folder_is_named(cli, tmp_path, small_site):
    (tmp_path / "given").mkdir()
    cli(*small_site.install, *small_site.local, "--prefix", "given")
    (tmp_path / "given/include").unlink()
    (tmp_path / "given/include").mkdir()
    assert f"{tmp_path}/given/include is in the way" in cli("verify", "--repair", code=1).err


def test_a_renamed_prefix_is_not_called_someone_elses(cli, tmp_path, small_site):
    cli(*small_site.install, *small_site.local, "--prefix", "cuda")
    (tmp_path / "cuda").rename(tmp_path / "renamed")
    assert "not the path that it was installed at" in cli("remove", "./renamed", code=2).err
    assert f"{tmp_path}/cuda holds no" in cli("verify", code=2).err


def test_a_wheelhouse_needs_no_network_library(cli, small_site):
    timed = {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = cli(*small_site.install, *small_site.local, "--no-smoke", env=timed).err
    assert " isal\n" in imports and " requests\n" not in imports

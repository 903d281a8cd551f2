"""The default, modules that follow it, and what `list` tells an admin and a user."""

import json
import os

import pytest

from tests.support.driver import no_real_driver, stand_in_driver
from tests.support.environments import make_environment

V100, A100 = "Tesla V100-SXM2-32GB, 535.104.05, 7.0", "NVIDIA A100-SXM4-40GB, 535.104.05, 8.0"


@pytest.fixture
def install(tmp_path):
    def run(name, *options):
        cuda = {"old": "11.8", "mid": "12.4", "new": "13.0"}[name]
        (tmp_path / name / "manifest.toml").unlink(missing_ok=True)
        return make_environment(tmp_path, name, *options, cuda=cuda)

    return run


def default(cli, **options):
    return cli("default", "--json", **options).json["name"]


def modules_in(folder):
    return {path.stem for path in folder.glob("lua/*/[!.]*.lua")}


def test_only_a_new_environment_moves_an_unset_default_and_nothing_a_set_one(cli, install):
    install("old"), install("mid"), install("old")
    assert default(cli) == "mid"
    assert cli("default", "old").out == "old\n"
    install("new")
    assert default(cli) == "old" and cli("run", "printenv", "GPU_ENV").out.endswith("/old\n")
    cli("default", "none-such", code=2)
    assert default(cli) == "old"
    assert "old was the default" in cli("remove", "old").err
    assert default(cli) == "new"
    cli("default", "mid")
    assert cli("default", "--unset").out == "new\n"


@pytest.mark.parametrize("text", [b"", b"gpu-env default 2\nold\n", b"\xff\xfe"])
def test_a_damaged_default_is_named_and_can_be_unset(cli, home, install, text):
    install("old")
    (home / "default").write_bytes(text)
    assert "default --unset" in cli("run", "true", code=2).err
    cli("default", "--unset")
    cli("run", "true")


def test_users_follow_the_sites_default_until_they_choose(cli, home, install, tmp_path):
    install("old"), install("mid")
    user = {"GPU_ENV_HOME": str(tmp_path / "user"), "GPU_ENV_SITE": str(home)}
    cli("default", "old")
    assert cli("default", "--json", env=user).json["site"] == str(home)
    assert default(cli, env=user) == "old"
    cli("default", "mid", env=user)
    assert (default(cli), default(cli, env=user)) == ("old", "mid")
    cli("remove", "mid")
    assert "default environment, mid" in cli("run", "true", env=user, code=2).err


@no_real_driver
@pytest.mark.parametrize("system", ["lmod", "modules"])
def test_a_default_that_cannot_run_says_so_on_that_node(
    cli, install, tmp_path, module_systems, system
):
    install("old"), install("new")
    cli("module", "--dir", "modules")
    node = stand_in_driver(tmp_path / "535")
    for _ in range(2):  # The second answer is the remembered one.
        assert "new, cannot run on this node: driver 535" in cli("run", "true", env=node).err
    assert "cannot run" in cli("activate", "--shell", "sh", env=node).err
    assert cli("run", "--env", "old", "true", env=node).err == cli("run", "true").err == ""
    for name, says in (("new", True), ("old", False)):
        steps = [f"module load gpu-env/{name}"]
        session = module_systems[system].run("bash", steps, tmp_path / "modules", node)
        assert ("cannot run on this node" in session.err) == says
        assert session.states[-1]["GPU_ENV"].endswith(name)
    node = stand_in_driver(tmp_path / "535", driver="580.95.05", cuda="13.0")
    assert cli("run", "true", env=node).err == ""


@pytest.mark.parametrize("system", ["lmod", "modules"])
def test_modules_follow_installs_removals_and_the_default(
    cli, install, tmp_path, module_systems, system
):
    def loaded():
        session = module_systems[system].run("bash", ["module load cuda/auto"], folder)
        return os.path.basename(session.states[-1]["GPU_ENV"])

    folder = tmp_path / "modules"
    install("old")
    cli("module", "--dir", folder, "--name", "cuda/{cuda}")
    install("mid")
    assert modules_in(folder) == {"11.8", "12.4", "auto"} and loaded() == "mid"
    cli("default", "old")
    assert loaded() == "old"
    cli("remove", "old")
    assert modules_in(folder) == {"12.4", "auto"} and loaded() == "mid"
    cli("remove", "mid")
    assert modules_in(folder) == set()
    install("new")
    assert loaded() == "new"


def test_following_keeps_to_the_admins_choices(cli, install, tmp_path):
    install("old"), install("mid")
    cli("module", "--dir", "chosen", "--env", "old")
    cli("module", "--dir", "most")
    cli("module", "--dir", "most", "--without", "old")
    install("new")
    assert modules_in(tmp_path / "chosen") == {"old", "auto"}
    assert modules_in(tmp_path / "most") == {"mid", "new", "auto"}


def test_two_environments_for_one_module_leave_no_module_wrong(cli, install, tmp_path):
    install("old", "--name", "main"), install("mid")
    cli("module", "--dir", "modules", "--name", "cuda/{cuda}")
    install("mid", "--name", "main", "--replace")
    assert modules_in(tmp_path / "modules") == {"12.4", "auto"}
    assert "main gets no module: mid is cuda/12.4" in cli("default", "main").err
    cli("remove", "mid")
    assert "envs/main" in (tmp_path / "modules/lua/cuda/12.4.lua").read_text()


def test_a_refused_removal_changes_no_module(cli, install, tmp_path):
    install("old"), install("mid")
    for folder in ("one", "two"):
        cli("module", "--dir", folder)
    (tmp_path / "two/tcl/gpu-env/auto").write_text("the site's own")
    cli("remove", "old", code=1)
    assert modules_in(tmp_path / "one") == {"old", "mid", "auto"}


@no_real_driver
def test_list_judges_fit_and_previews_a_driver(cli, install, tmp_path):
    def fits(*options):
        return [row["fits"] for row in cli("list", "--json", *options).json["environments"]]

    install("mid"), install("new")
    assert fits() == [None, None]
    assert fits("--driver", "535.104.05") == [True, False]
    (tmp_path / "nodes").write_text(f"n1: {V100}\nn2: {A100}\n")
    out = cli("list", "--for", "nodes", "--driver", "590").out
    first, second = (" ".join(line.split()) for line in out.splitlines()[-2:])
    assert first == "nodes (n1) 535.104.05 -> 590 mid -> none none; loses mid"
    assert second == "nodes (n2) 535.104.05 -> 590 mid -> new mid, new; gains new"
    assert "driver 590 no longer drives Tesla V100" in out


def test_list_counts_shared_files_once(cli, large_site):
    for name in ("one", "two"):
        cli(*large_site.install, *large_site.local, "--name", name)
    listing = cli("list", "--json").json
    size = listing["environments"][0]["size"]
    assert size < listing["total_bytes"] == listing["own_bytes"] < 1.2 * size


def test_a_user_sees_the_sites_receipts(cli, site):
    cli("smoke", "--only", "load", env={"GPU_ENV_HOME": str(site)}, code=None)
    (receipt,) = site.glob("receipts/*/*.json")
    document = json.loads(receipt.read_text())
    document["findings"][0]["status"] = "fail"
    receipt.write_text(json.dumps(document))
    (row,) = cli("list", "--json").json["environments"]
    assert row["state"] == "failed"


def test_adding_to_a_sites_environment_costs_only_that_component(cli, large_site, tmp_path):
    admin = {"GPU_ENV_HOME": str(tmp_path / "shared")}
    cli(*large_site.install, *large_site.local, "--only", "bulk", env=admin)
    user = {"GPU_ENV_SITE": admin["GPU_ENV_HOME"]}
    cli(*large_site.install, *large_site.local, "--with", "runtime", env=user)
    listing = cli("list", "--json", env=user).json
    of_site, own = (row["size"] for row in listing["environments"])
    assert of_site > 10_000_000 and listing["own_bytes"] < own - of_site + 200_000

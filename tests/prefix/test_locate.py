"""Which environment a command takes, and that no other takes its place."""

import sys

import pytest

from gpu_env.model.errors import InputError
from gpu_env.prefix import names
from gpu_env.prefix.locate import locate
from gpu_env.prefix.registry import registered


@pytest.fixture
def mount(tmp_path):
    """The folder that holds `new`, which was installed after `old`."""
    for name, prefix in {"old": tmp_path / "old", "new": tmp_path / "mount/new"}.items():
        prefix.mkdir(parents=True)
        (prefix / "gpu-env.json").write_text("{}")
        names.register(name, prefix)
    return tmp_path / "mount"


@pytest.mark.parametrize("command", [["run", "true"], ["run", "--env=auto", "true"], ["verify"]])
def test_an_unreachable_default_is_an_error(cli, small_site, tmp_path, command):
    for place in ("old", "mount/new"):
        cli(*small_site.install, *small_site.local, "--prefix", tmp_path / place)
    (tmp_path / "mount").rename(tmp_path / "away")
    assert "cannot reach the default environment, site-2" in cli(*command, code=2).err


def test_an_empty_name_is_refused(cli, mount):
    for option in (["--env", ""], ["--env="]):
        assert "empty" in cli("run", *option, "true", code=2, env={"GPU_ENV": "old"}).err


def test_finding_one_touches_no_other(mount, tmp_path):
    touched = []

    def trace(frame, event, argument):
        if event == "call" and frame.f_code.co_name in ("isfile", "is_environment"):
            touched.extend(frame.f_locals.values())

    sys.setprofile(trace)
    try:
        found = {locate(reference) for reference in (None, "new", str(mount / "new"))}
    finally:
        sys.setprofile(None)
    assert found == {str(mount / "new")}
    assert touched and all(str(path).startswith(str(mount)) for path in touched)


def test_a_name_that_a_failed_install_left_is_no_default(mount, tmp_path):
    names.reserve("killed", tmp_path / "killed")
    assert locate(None) == str(mount / "new")
    # The first release made such a name the newest.
    (tmp_path / ".failed.gpu-env").mkdir()
    names.register("failed", tmp_path / "failed")
    assert locate(None) == str(mount / "new")


def test_a_failed_install_leaves_an_unreachable_default_its_name(cli, mount, small_site):
    mount.rename(mount.with_name("away"))
    before = list(registered().items())
    cli(*small_site.install, "--name", "new", "--offline", code=4)
    assert list(registered().items()) == before
    with pytest.raises(InputError, match="cannot reach"):
        locate(None)

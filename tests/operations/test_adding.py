"""Installing again adds to an environment."""

import pytest

from tests.support.site import make_site, site_of
from tests.support.wheels import build_wheel


@pytest.fixture
def add(cli, small_site):
    """Install with no kind named, on a host that could choose none."""

    def run(*options, **more):
        sources = ["--manifest", small_site.manifest, *small_site.local]
        return cli("install", *sources, "--no-smoke", "--json", *options, **more)

    return run


def has(prefix):
    return {path.name for path in prefix.glob("lib/libcu*.so")}


@pytest.mark.parametrize("where", [[], ["--name", "mine"], ["--prefix", "there"]])
def test_it_goes_to_the_environment_in_use_and_keeps_its_kind(
    cli, small_site, add, tmp_path, where
):
    first = cli(*small_site.install, *small_site.local, "--only", "runtime", *where).json
    second = add("--with", "cublas")
    assert second.json["prefix"] == first["prefix"] and "Adding to" in second.err
    assert has(tmp_path / first["prefix"]) == {"libcudart.so", "libcublas.so"}


def test_a_name_chooses_the_environment(cli, home, small_site, add):
    for name in ("one", "two"):
        cli(*small_site.install, *small_site.local, "--only", "runtime", "--name", name)
    add("--only", "cublas", "--name", "one")
    add("--only", "curand", env={"GPU_ENV": "two"})
    assert has(home / "envs/one") == {"libcudart.so", "libcublas.so"}
    assert has(home / "envs/two") == {"libcudart.so", "libcurand.so"}


def test_the_versions_that_are_there_stay(cli, home, tmp_path):
    site = make_site(tmp_path / "site")
    cli(*site.install, *site.local, "--only", "curand")
    site.wheel("curand").unlink()
    build_wheel(site.wheels, "nvidia-curand-cu11", "12.0", {"nvidia/curand/include/new.h": b"1"})
    site.manifest.unlink()
    site_of(site.wheels)
    cli(*site.install, *site.local, "--with", "cublas")
    assert {"libcublas.so", "libcurand.so"} <= has(home / "envs/site")
    assert not (home / "envs/site/include/new.h").exists()


def test_a_lock_still_means_exactly_its_components(cli, small_site):
    cli(*small_site.install, *small_site.local)
    cli("lock", *small_site.choose, "--only", "runtime", "--offline", "-o", "pylock.toml")
    error = cli("install", "--lock", "pylock.toml", "--force", *small_site.local, code=2).err
    assert "drop cublas" in error and "--replace" in error


@pytest.mark.parametrize("option", ["--with", "--only"])
def test_adding_to_a_sites_environment_makes_one_of_the_users(
    cli, home, small_site, add, tmp_path, option
):
    site = tmp_path / "shared"
    options = ["--only", "runtime", "--name", "lab"]
    cli(*small_site.install, *small_site.local, *options, env={"GPU_ENV_HOME": str(site)})
    add(option, "cublas", env={"GPU_ENV_SITE": str(site)})
    assert has(site / "envs/lab") == {"libcudart.so"}
    assert has(home / "envs/lab") == {"libcudart.so", "libcublas.so"}

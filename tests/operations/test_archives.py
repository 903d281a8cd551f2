"""Conda packages and NVIDIA's archives, from the manifest to the prefix."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from gpu_env.catalog.describe import describe_file
from gpu_env.catalog.fields import archive_fields, wheel_fields
from tests.support.archives import build_archive, file, hard_link, pin, symlink, write_manifest
from tests.support.index import Index
from tests.support.site import snapshot
from tests.support.wheels import build_wheel, noise

TARGET = ("--driver", "550", "--arch", "8.0")
TOP = "cuda_extra-linux-x86_64-11.8.89-archive"
LIB = "targets/x86_64-linux/lib"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """`site.toml` has one wheel, and four archives in two components that share one."""
    folder = tmp_path / "served"
    files = {"nvidia/cuda_nvcc/bin/ptxas": b"the wheel's"}
    wheel = describe_file(build_wheel(folder, "nvidia-cuda-nvcc-cu12", "1", files, "py3-none-any"))
    row = {**wheel_fields(wheel.wheel), "sha256": wheel.wheel.sha256, "size": wheel.wheel.size}
    tools = [
        file("bin/nvcc", b"#!/bin/sh\necho compiled\n"),
        hard_link("bin/twin", "bin/nvcc"),
        file("bin/ptxas", b"conda's"),
        file(f"{LIB}/libbig.a", noise(900_000)),
        symlink("lib/libbig.a", f"../{LIB}/libbig.a"),
        symlink("lib/libother.so.1", "libshared.so.1.2"),
        symlink("libs", LIB),
        symlink("bin/nowhere", "absent"),
        symlink("bin/loop", "pool"),
        symlink("bin/pool", "loop"),
    ]
    first = pin(build_archive(folder, "tools-12.4.1-h0_0.conda", tools))
    shared = pin(build_archive(folder, "shared-1-0.tar.bz2", [file("./lib/libshared.so.1.2")]))
    members = [file(f"{TOP}/LICENSE"), file(f"{TOP}/lib64/libextra.a")]
    extra = pin(build_archive(folder, f"{TOP}.tar.xz", members))
    components = {"compiler": [first, shared], "extra": [extra, shared]}
    write_manifest(tmp_path / "site.toml", components, [row])
    with Index(folder) as index:
        monkeypatch.setenv("MAMBA_CHANNEL_ALIAS", index.origin)
        monkeypatch.setenv("GPU_ENV_NVIDIA_MIRROR", f"{index.origin}/redist")
        yield index


def choice(server):
    return ("--manifest", "site.toml", "--kind", "site", "--index-url", server.url, *TARGET)


def test_archives_are_installed_verified_repaired_and_collected(cli, server, home):
    cli("install", *choice(server), "--no-smoke")
    prefix = home / "envs/site"
    assert subprocess.check_output(prefix / "bin/twin") == b"compiled\n"
    assert sorted(os.listdir(prefix / "bin")) == ["nvcc", "nvcc.profile", "ptxas", "twin"]
    assert not (prefix / "targets").exists() and not (prefix / "info").exists()
    assert os.readlink(prefix / "lib/libother.so.1") == "libshared.so.1.2"
    assert (prefix / "libs/libextra.a").is_file() and not (prefix / "lib/libbig.a").is_symlink()
    assert all((prefix / f"licenses/{n}/LICENSE").is_file() for n in ("tools", "cuda_extra"))
    assert json.loads((prefix / "gpu-env.json").read_text())["version"] == 2
    assert {path for path, _ in server.requests} >= {
        "/conda-forge/linux-64/tools-12.4.1-h0_0.conda",
        f"/redist/cuda_extra/linux-x86_64/{TOP}.tar.xz",
    }
    versions = cli("list", "--json").json["environments"][0]["components"]
    assert versions == {"nvcc": "1", "compiler": "12.4.1", "extra": "11.8.89"}

    (prefix / "bin/nvcc").chmod(0o755)
    (prefix / "bin/nvcc").write_text("damaged, in the store too")
    (prefix / "libs").unlink()
    found = {finding["id"] for finding in cli("verify", "--json", code=1).json["findings"]}
    assert found == {"file-changed", "link-missing"}
    cli("verify", "--repair", "--index-url", server.url)
    assert subprocess.check_output(prefix / "bin/nvcc") == b"compiled\n"
    assert (prefix / "bin/ptxas").read_bytes() == b"the wheel's"

    assert cli("gc", "--json").json["wheels"] == 0
    cli("install", *choice(server), "--no-smoke", "--offline")
    assert "bin/nvcc" in cli("remove", "site", code=1).err  # The edited file is the user's.
    cli("remove", "site", "--force")
    assert cli("gc", "--json").json["wheels"] == 4


def test_a_lock_carries_archives_offline_and_still_serves_pip_and_uv(cli, server, home, tmp_path):
    cli("lock", *choice(server), "-o", "pylock.toml")
    lock = tomllib.loads((tmp_path / "pylock.toml").read_text())
    assert lock["tool"]["gpu-env"]["format"] == 2 and len(lock["packages"]) == 1
    for tool in (["pip", "install"], ["uv", "pip", "install", "--python", sys.executable]):
        command = [sys.executable, "-m", *tool, "--target", tool[0], "-r", "pylock.toml"]
        subprocess.run([*command, "--no-cache-dir"], cwd=tmp_path, check=True)
        assert (tmp_path / tool[0] / "nvidia/cuda_nvcc/bin/ptxas").is_file()

    cli("download", "--lock", "pylock.toml", "-d", "carried", "--index-url", server.url)
    server.requests.clear()
    install = ("install", "--lock", "pylock.toml", "--offline", "--no-smoke", *TARGET)
    assert "--offline rules out the network" in cli(*install, code=4).err
    cli(*install, "--wheelhouse", "carried")
    assert not server.requests
    assert cli("diff", "pylock.toml", home / "envs/site", "--json").json["same"]

    text = (tmp_path / "pylock.toml").read_text()
    last = lock["tool"]["gpu-env"]["archives"][1]["sha256"]
    (tmp_path / "other.toml").write_text(text.replace(last, "0" * 64, 1))
    pairs = cli("diff", "pylock.toml", "other.toml", "--json").json["components"]
    assert [pair["component"] for pair in pairs if not pair["same"]] == ["compiler"]


def test_wrong_bytes_are_refused_and_a_cut_download_resumes(cli, server, home):
    server.flip = 500_000
    assert "is not the pinned file" in cli("install", *choice(server), "--no-smoke", code=4).err
    server.flip, server.cut_after, server.sent = None, 300_000, 0
    cli("install", *choice(server), "--no-smoke")
    assert server.sent < 1_300_000
    assert (home / "envs/site/lib/libbig.a").read_bytes() == noise(900_000)


def test_a_missing_package_names_the_setting(cli, server):
    (server.folder / "shared-1-0.tar.bz2").unlink()
    assert ".condarc" in cli("install", *choice(server), "--no-smoke", code=4).err


def test_no_package_writes_through_the_link_of_another(cli, tmp_path):
    first = build_archive(tmp_path, "a-1-0.conda", [file("bin/x"), symlink("share", "bin")])
    second = build_archive(tmp_path, "b-1-0.conda", [symlink("share/y", "../bin/x")])
    write_manifest(tmp_path / "site.toml", {"tools": [pin(first), pin(second)]})
    options = ("--manifest", "site.toml", "--kind", "site", "--wheelhouse", tmp_path, "--offline")
    assert "share is a folder in one" in cli("install", *options, *TARGET, code=1).err


@pytest.mark.index
def test_real_packages_come_from_conda_forge(cli, catalog, home, tmp_path):
    compiler = next(c for c in catalog["cu124"].candidates if c.wheel.component == "compiler")
    pins = [archive_fields(wheel) for wheel in compiler.wheels if wheel.size < 1_000_000]
    write_manifest(tmp_path / "site.toml", {"compiler": pins})
    cli("install", "--manifest", "site.toml", "--kind", "site", "--no-smoke", *TARGET)
    for path in ("bin/crt/link.stub", "lib/libcudart_static.a", "lib/stubs/libcuda.so"):
        assert (home / "envs/site" / path).is_file()
    assert not (home / "envs/site/lib/libcuda.so").exists()
    cli("verify")


def test_an_intact_prefix_of_archives_needs_no_store(cli, server, home):
    cli("install", *choice(server), "--no-smoke")
    whole = snapshot(home / "envs/site")
    shutil.rmtree(home / "store-v1")
    (home / "envs/site/lib/libother.so.1").unlink()
    cli("install", *choice(server), "--no-smoke", "--offline")
    assert snapshot(home / "envs/site") == whole


@pytest.mark.parametrize(
    ("setting", "named"), [("UV_OFFLINE", "UV_OFFLINE"), ("PIP_NO_INDEX", "no-index")]
)
@pytest.mark.parametrize("component", ["compiler", "extra"])
def test_pips_or_uvs_ban_on_the_network_holds_for_archives(cli, server, setting, named, component):
    """Only the archive that is the component's own is not at hand."""
    (carried := server.folder.with_name("carried")).mkdir()
    for name in os.listdir(server.folder):
        if not name.endswith(".conda" if component == "compiler" else ".xz"):
            os.link(server.folder / name, carried / name)
    install = ("install", *choice(server), "--no-smoke", "--wheelhouse", "carried")
    assert named in cli(*install, env={setting: "yes"}, code=4).err
    assert not server.requests

"""Which of conda's and mamba's files count, and their proxy and certificates."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
import trustme

from gpu_env.fetch.conda_config import load_conda_config
from tests.support.archives import build_archive, file, pin, write_manifest
from tests.support.index import Index
from tests.support.settings import save

# What `micromamba config sources` 2.9 prints, the strongest first.
ORDER = """
active/.mambarc .mambarc .mamba/mambarc.d/a.yml .mamba/mambarc .mamba/.mambarc
config/mamba/mambarc.d/a.yml config/mamba/mambarc config/mamba/.mambarc
active/condarc.d/a.yml active/condarc active/.condarc .condarc
.conda/condarc.d/a.yml .conda/condarc .conda/.condarc
config/conda/condarc.d/a.yml config/conda/condarc config/conda/.condarc
micromamba/.mambarc micromamba/condarc.d/a.yml micromamba/condarc micromamba/.condarc
"""


@pytest.fixture(autouse=True)
def no_conda_settings(no_settings, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA"))]:
        monkeypatch.delenv(name)


def name_a_mirror(*names):
    for name in names:
        save(Path(name), f"channel_alias: /{name}")


def mirror():
    return load_conda_config().addresses("c")[0].removeprefix("/").removesuffix("/c")


def test_the_files_count_in_micromambas_order(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "active"))
    name_a_mirror(*ORDER.split())
    for folder in ("active/conda-meta", "micromamba/conda-meta", "micromamba/pkgs"):
        (tmp_path / folder).mkdir()
    if shutil.which("micromamba"):
        printed = subprocess.check_output(["micromamba", "config", "sources"], text=True)
        assert [word[2:] for word in printed.split() if word.startswith("~/")] == ORDER.split()
    for name in ORDER.split():
        assert mirror() == name
        os.unlink(name)


@pytest.mark.parametrize("name", ["data/mamba/.condarc", ".config/conda/.condarc"])
def test_default_folders_are_read(name):
    name_a_mirror(name)
    assert mirror() == name


def test_mambas_switch_turns_the_files_off(monkeypatch):
    name_a_mirror(".mambarc")
    monkeypatch.setenv("MAMBA_NO_RC", "true")
    assert mirror().startswith("https://")


def test_an_active_base_does_not_beat_the_users_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "base"))
    monkeypatch.setenv("CONDA_EXE", str(tmp_path / "base/bin/conda"))
    name_a_mirror("base/.condarc", ".condarc")
    assert mirror() == ".condarc"


@pytest.fixture
def download(cli, tmp_path):
    package = build_archive(tmp_path, "a-1-0.conda", [file("bin/x")])
    write_manifest(tmp_path / "site.toml", {"tools": [pin(package)]})
    target = ("--driver", "535.104.05", "--arch", "8.0", "--platform", "linux-x86_64")
    return lambda code=0: cli("download", "--manifest=site.toml", "--kind=site", *target, code=code)


def test_condas_proxy_is_used(download, tmp_path):
    with Index(tmp_path) as proxy, Index(tmp_path) as channel:
        text = f"channel_alias: {channel.origin}\nproxy_servers:\n  http: {proxy.origin}"
        save(tmp_path / ".condarc", text)
        download()
    assert proxy.requests and not channel.requests


@pytest.mark.parametrize("value", ["~/ca.pem", "false"])
def test_condas_certificates_are_used(download, tmp_path, value):
    context, authority = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), trustme.CA()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Index(tmp_path, tls=context) as channel:
        save(tmp_path / ".condarc", f"channel_alias: {channel.origin}\nssl_verify: true")
        assert "not trusted" in download(4).err
        save(tmp_path / ".condarc", f"channel_alias: {channel.origin}\nssl_verify: {value}")
        download()

"""Each size that a command states, against what the disk then shows."""

import json
import os
import re
import shutil

import pytest

from gpu_env.system.native import filing
from tests.support.file_systems import remount, small_disk
from tests.support.index import Index
from tests.support.site import files_under, site_of
from tests.support.users import ALICE, needs_root, public_folder, public_program, run_as
from tests.support.wheels import build_wheel, noise

UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def stated(text):
    number, unit = re.search(r"this needs (?:at most )?([\d.]+) (\w+)", text).groups()
    return float(number) * UNITS[unit]


def test_many_small_files_take_no_more_than_is_stated(cli, home, tmp_path):
    headers = {f"nvidia/cccl/include/{n % 40}/{n}.h": b"#define A 1\n" * 400 for n in range(1500)}
    site = site_of(build_wheel(tmp_path / "a/wheels", "nvidia-cuda-cccl-cu11", "1", headers).parent)
    with small_disk(home, "100m"):
        said = cli(*site.install, *site.local).err
        assert shutil.disk_usage(home).used <= stated(said) <= 1.5 * shutil.disk_usage(home).used


@needs_root
def test_a_copy_from_a_site_is_stated_and_refused_before_its_first_byte(cli, large_site):
    with public_folder() as folder, small_disk(folder / "disk", "30m") as disk:
        cli(*large_site.install, *large_site.local, env={"GPU_ENV_HOME": folder / "site"})
        os.chown(disk, ALICE, ALICE)
        choice = ("--manifest", shutil.copy(large_site.manifest, folder), "--kind", "site")
        install = [*public_program(folder), "install", *choice, "--offline", "--no-smoke"]
        env = {"GPU_ENV_SITE": folder / "site", "GPU_ENV_HOME": disk}

        refused = run_as(ALICE, install, home=folder / "alice", env=env)
        assert refused.returncode == 1 and stated(refused.stderr) > 52e6
        assert files_under(disk) == []

        remount(disk, f"size={int(stated(refused.stderr) * 1.002)}")
        done = run_as(ALICE, install, home=folder / "alice", env=env)
        assert done.returncode == 0, done.stderr
        used = shutil.disk_usage(disk).used
        assert used <= stated(done.stderr) <= 1.05 * used


@pytest.mark.parametrize("ranges", [True, False])
def test_a_failed_download_stays_only_if_it_can_be_resumed(cli, home, tmp_path, ranges):
    files = {"nvidia/bulk/lib/data.bin": noise(900_000)}
    site = site_of(build_wheel(tmp_path / "a/wheels", "bulk", "1.0", files).parent)
    with Index(site.wheels) as index:
        index.ranges, index.cut_after = ranges, 400_000
        index.intercept = lambda asked: bool(index.sent) and asked.reply(404)
        cli(*site.install, "--index-url", index.url, code=4)
    assert bool(files_under(home)) == ranges


def test_gc_counts_only_what_it_frees(cli, large_site, tmp_path):
    prefix = cli(*large_site.install, *large_site.local).json["prefix"]
    os.link(f"{prefix}/lib/data0.bin", tmp_path / "kept")
    cli("remove", "site")
    assert cli("gc", "--json").json["freed_bytes"] == pytest.approx(39e6, rel=0.01)


def test_gc_counts_the_room_that_a_killed_install_had_set_aside(cli, home, small_site):
    cli(*small_site.install, *small_site.local)
    (folder := home / "store-v1/staging/killed").mkdir(parents=True)
    with open(folder / "half", "wb") as file:
        assert filing.reserve(file.fileno(), 4 << 20) == 0
    assert cli("gc", "--json").json["freed_bytes"] == pytest.approx(4 << 20, rel=0.01)


def test_export_states_the_size_of_its_tar(cli, small_site, tmp_path):
    cli(*small_site.install, *small_site.local)
    result = json.loads(cli("export", "cuda.tar.gz", "--json").out)
    assert result["packed_size"] == (tmp_path / "cuda.tar.gz").stat().st_size < result["size"]

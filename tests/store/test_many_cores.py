"""A huge member of a verified wheel is inflated on many cores, as far as the job's limits allow."""

import errno
import hashlib
import os
import random
import threading
import zipfile
from dataclasses import replace
from functools import partial

import pytest

from gpu_env.catalog.describe import describe_file
from gpu_env.fetch.retry import Stopped
from gpu_env.fetch.spool import Spool, WrongBytes
from gpu_env.model.errors import FetchError
from gpu_env.store import inflate
from gpu_env.store.entries import Store
from gpu_env.store.unpack import unpack
from gpu_env.system import cgroups, limits, machine
from tests.support.site import files_under
from tests.support.wheels import build_wheel, noise

MB = 1 << 20
NAME = "nvidia/a/lib/liba.so.1"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Stored blocks, coded blocks and a long run."""
    text = random.Random(0).randbytes(4 * MB).hex().encode()
    content = noise(2 * MB) + text + bytes(4 * MB) + text[::-1]
    path = build_wheel(tmp_path_factory.mktemp("huge"), "a", "1", {NAME: content})
    return path, describe_file(path, "a").wheel, content


@pytest.fixture
def takeovers(monkeypatch):
    """Where the many cores took over. One core waits for the hash, so that they can."""
    places, many, single = [], inflate._on_many_cores, inflate._on_one_core
    verify, is_hashed = Spool.verify, threading.Event()

    def verifying(spool):
        try:
            verify(spool)
        finally:
            is_hashed.set()

    monkeypatch.setattr(Spool, "verify", verifying)
    monkeypatch.setattr(
        inflate, "_on_one_core", lambda chunks: is_hashed.wait(60) and single(chunks)
    )
    monkeypatch.setattr(inflate, "_on_many_cores", lambda *a: places.append(a[1]) or many(*a))
    monkeypatch.setattr(inflate, "spare_threads", lambda: 4)
    monkeypatch.setattr(inflate, "_HUGE", MB)
    monkeypatch.setattr(inflate, "_CHUNK", MB)
    return places


def add(folder, path, wheel, stop=None):
    with Spool.whole(wheel, path, stop or threading.Event()) as spool:
        return Store(folder / "store").add(wheel, partial(unpack, spool))


def damaged(built, folder):
    member = zipfile.ZipFile(built[0]).getinfo(NAME)
    data = bytearray(built[0].read_bytes())
    at = member.header_offset + member.compress_size * 3 // 4
    data[at : at + 50_000] = noise(50_000)
    (folder / "a.whl").write_bytes(data)
    return folder / "a.whl"


def test_many_cores_go_on_where_one_left_off(tmp_path, built, takeovers):
    path, wheel, content = built
    assert (add(tmp_path, path, wheel).folder / NAME).read_bytes() == content
    [place] = takeovers
    assert 0 < place < len(content) / 2


def test_wrong_bytes_never_reach_them(tmp_path, built, takeovers):
    with pytest.raises(WrongBytes):
        add(tmp_path, damaged(built, tmp_path), built[1])
    assert takeovers == [] == files_under(tmp_path / "store")


def test_a_wheel_pinned_damaged_is_refused(tmp_path, built, takeovers):
    path = damaged(built, tmp_path)
    wheel = replace(built[1], sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    with pytest.raises(FetchError, match="refusing to unpack"):
        add(tmp_path, path, wheel)
    assert takeovers and files_under(tmp_path / "store") == []


def test_a_disk_that_fails_is_not_blamed_on_the_wheel(tmp_path, built, takeovers, monkeypatch):
    pread = os.pread

    def failing(descriptor, count, offset):
        if takeovers and 6 * MB < offset < 8 * MB:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return pread(descriptor, count, offset)

    monkeypatch.setattr(os, "pread", failing)
    with pytest.raises(OSError, match="Input/output error"):
        add(tmp_path, *built[:2])


def test_they_stop_with_the_install(tmp_path, built, takeovers, monkeypatch):
    stop, many = threading.Event(), inflate._on_many_cores
    monkeypatch.setattr(inflate, "_on_many_cores", lambda *a: stop.set() or many(*a))
    with pytest.raises(Stopped):
        add(tmp_path, *built[:2], stop)
    assert takeovers and files_under(tmp_path / "store") == []


@pytest.mark.parametrize(
    ("cores", "group", "ulimits", "threads"),
    [
        (2, {}, [], 0),
        (7, {}, [], 0),
        (8, {}, [], 4),
        (128, {}, [], 8),
        (128, {"memory": 1.3e9}, [], 5),
        (128, {"memory": 5e8}, [], 0),
        (128, {"pids": 50}, [], 0),
        (128, {}, ["-v"], 0),
    ],
)
def test_limits_set_the_threads(monkeypatch, cores, group, ulimits, threads):
    monkeypatch.setattr(machine, "core_count", lambda: cores)
    monkeypatch.setattr(cgroups, "limit", lambda name: group.get(name, float("inf")))
    monkeypatch.setattr(limits, "in_force", lambda: ulimits)
    assert inflate.spare_threads() == threads


@pytest.mark.parametrize(("limit", "value"), [("growth", 1.5), ("memory", 30 * MB)])
def test_a_member_that_could_fill_memory_keeps_to_one_core(
    tmp_path, built, takeovers, monkeypatch, limit, value
):
    if limit == "growth":
        monkeypatch.setattr(inflate, "_MOST_GROWTH", value)
    else:
        monkeypatch.setattr(cgroups, "limit", lambda _: value)
    assert (add(tmp_path, *built[:2]).folder / NAME).read_bytes() == built[2]
    assert takeovers == []

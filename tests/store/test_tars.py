"""What a conda package or an archive of NVIDIA's may not hold."""

import hashlib
import json
import tarfile
import threading

import pytest

from gpu_env.catalog.fields import read_archive
from gpu_env.fetch.spool import Spool
from gpu_env.model.errors import FetchError
from gpu_env.model.table import Table
from gpu_env.store.tars import zstd
from gpu_env.store.unpack import unpack
from tests.support.archives import build_archive, entry, file, hard_link, pin, symlink
from tests.support.wheels import noise

NAMES = ["a-1-0.conda", "a-1-0.tar.bz2", "a-linux-x86_64-1-archive.tar.xz"]


def refusal(path, **more):
    archive = read_archive(Table(pin(path, **more), "a pin", ""), "tools")
    spool = Spool.whole(archive, path, threading.Event())
    with spool, pytest.raises(FetchError) as caught:
        unpack(spool, path.parent / "out")
    assert set(path.parent.iterdir()) <= {path, path.parent / "out"}
    return caught.value.cause


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([file("../x")], "climbs out"),
        ([file("info/../../x")], "climbs out"),
        ([symlink("a/b", "../../x")], "leaves the archive"),
        ([symlink("a", "/x")], "leaves the archive"),
        ([hard_link("a", "../x")], "leaves the archive"),
        ([symlink("a", "b"), hard_link("c", "a")], "no file of its own"),
        ([symlink("a", "b"), file("a/x")], "under another member"),
        ([file("a/x"), symlink("a", "b")], "under another member"),
        ([file("a"), file("a")], "under another member"),
        ([entry("a", tarfile.FIFOTYPE)], "special file"),
        ([entry("a", tarfile.CHRTYPE)], "special file"),
        ([file("a", bytes(1_000_000))], "unpacks to more than"),
        ([file("a" * 1_100_000)], "header of one of its members is too large"),
    ],
)
def test_an_unsafe_member_is_refused(tmp_path, name, members, cause):
    assert cause in refusal(build_archive(tmp_path, name, members))


def test_hard_links_count_towards_the_pinned_size(tmp_path):
    path = build_archive(tmp_path, NAMES[0], [file("a", noise(1000)), hard_link("b", "a")])
    assert "more than 1,500 bytes" in refusal(path, **{"unpacked-size": 1500})


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("damage", [lambda data: data[:20_000], lambda data: data[::-1]])
def test_a_pinned_file_that_is_no_archive_is_refused(tmp_path, name, damage):
    path = build_archive(tmp_path, name, [file("a", noise(50_000))])
    path.write_bytes(damage(path.read_bytes()))
    assert "cannot be unpacked" in refusal(path)


def with_window(bits):
    def compress(data):
        # With no size stated, the window is not cut down to the data.
        stream = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: bits})
        return stream.compress(data) + stream.flush()

    return compress


@pytest.mark.parametrize(
    ("compress", "cause"),
    [
        (with_window(28), "too much memory"),
        (lambda data: zstd.compress(data)[:30], "ended before"),
        (lambda data: data, "Unknown frame"),
    ],
    ids=["window", "cut", "plain"],
)
def test_a_zstd_stream_that_is_costly_or_damaged_is_refused(tmp_path, compress, cause):
    assert cause in refusal(build_archive(tmp_path, NAMES[0], [file("a")], compress))


@pytest.mark.parametrize(
    "compress",
    [with_window(27), lambda data: zstd.compress(data[:514]) + zstd.compress(data[514:])],
    ids=["conda's largest window", "two frames"],
)
def test_a_zstd_stream_is_read_whole(tmp_path, compress):
    path = build_archive(tmp_path, NAMES[0], [file("a")], compress)
    archive = read_archive(Table(pin(path), "a pin", ""), "tools")
    with Spool.whole(archive, path, threading.Event()) as spool:
        unpack(spool, tmp_path / "out")
    assert (tmp_path / "out/a").read_bytes() == b"data"


def listing(**row):
    digest = hashlib.sha256(b"data").hexdigest()
    return json.dumps({"paths": [{"_path": "a", "sha256": digest, "size_in_bytes": 4, **row}]})


@pytest.mark.parametrize(
    "text",
    [
        listing(),
        listing(sha256="0" * 64, size_in_bytes=5),
        listing(sha256=7),
        "{",
        "[]",
        "[" * 9999,
    ],
    ids=range(6),
)
def test_a_file_gets_its_true_digest_whatever_state_the_listing_is_in(tmp_path, text):
    path = build_archive(tmp_path, NAMES[1], [file("info/paths.json", text.encode()), file("a")])
    archive = read_archive(Table(pin(path), "a pin", ""), "tools")
    (tmp_path / "out").mkdir()
    with Spool.whole(archive, path, threading.Event()) as spool:
        contents = unpack(spool, tmp_path / "out")
    assert contents.files["a"].sha256 == hashlib.sha256(b"data").hexdigest()

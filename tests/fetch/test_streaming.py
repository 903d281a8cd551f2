"""A large wheel on a fast link skips the disk, and is as safe as one that does not."""

import hashlib
import threading
import time

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.fetch import transfer, window
from gpu_env.fetch.spool import Spool
from gpu_env.model.errors import FetchError
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.store.entries import Store
from gpu_env.store.fill import fill
from tests.support.environments import gpu_env
from tests.support.index import Index
from tests.support.wheels import build_wheel, noise

MB = 1 << 20


@pytest.fixture(scope="module")
def bulky(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bulky")
    files = {f"nvidia/bulky/lib/part{n}": noise(n * MB + 7) for n in (9, 1, 6, 4)}
    build_wheel(folder / "wheels", "nvidia-bulky-cu11", "1.0", files)
    gpu_env("manifest", "--kind", "b", "--cuda", "11.8", "-o", folder / "b.toml", folder / "wheels")
    return folder / "wheels", load_catalog([folder / "b.toml"])["b"].candidates[0].wheel


@pytest.fixture
def spooled(monkeypatch, no_settings):
    """The sizes written to spools, with every limit scaled down to this wheel."""
    limits = {"PIECE": 2 * MB, "_STREAMED_FROM": MB, "_STREAMING_CORES": 9999, "_TRIAL_SECONDS": 60}
    for name, value in limits.items():
        monkeypatch.setattr(transfer, name, value)
    monkeypatch.setattr(window, "SIZE", 2 * MB)
    sizes, store = [], Spool._store
    monkeypatch.setattr(Spool, "_store", lambda s, at, b: sizes.append(len(b)) or store(s, at, b))
    return sizes


@pytest.fixture
def index(bulky):
    with Index(bulky[0]) as server:
        yield server


@pytest.fixture
def install(tmp_path, bulky, index):
    def run(connections=8):
        store, sources = Store(tmp_path), Sources(index.url, connections=connections)
        store.root.mkdir(exist_ok=True)
        entries, downloaded = fill(store, [bulky[1]], sources, Reporter(), copies=0)
        [entry] = entries.values()
        for path, file in entry.files.items():
            assert hashlib.sha256((entry.folder / path).read_bytes()).hexdigest() == file.sha256
        return downloaded

    return run


@pytest.mark.parametrize("connections", [1, 8])
def test_a_fast_link_skips_the_disk(install, spooled, bulky, connections):
    assert install(connections) == bulky[1].size
    assert sum(spooled) < 3 * MB


def ranges(index):
    return [headers["Range"] for _, headers in index.requests if "Range" in headers]


def test_a_fast_link_brings_the_rest_in_one_reply(install, spooled, index):
    install()
    assert len(ranges(index)) <= 4  # The end, the trial, perhaps the next, and the rest.


def test_a_server_that_shortens_long_ranges(install, spooled, index, bulky):
    def shorten(handler):
        if asked := handler.headers["Range"]:
            start, last = map(int, asked.removeprefix("bytes=").split("-"))
            handler.headers.replace_header("Range", f"bytes={start}-{min(last, start + 5 * MB)}")

    index.intercept = shorten
    assert install() == bulky[1].size
    assert sum(spooled) < 3 * MB


def test_a_slow_link_is_spooled(install, spooled, index, bulky, monkeypatch):
    monkeypatch.setattr(transfer, "_TRIAL_SECONDS", 0.01)
    index.rate = 4 * MB
    assert install() == bulky[1].size
    assert sum(spooled) > bulky[1].size - 2 * MB


def test_a_link_that_stalls_turns_to_the_spool(install, spooled, index, bulky, monkeypatch):
    monkeypatch.setattr(transfer, "_AT_RISK_SECONDS", 1)
    index.stall_at = 8 * MB

    def go_on():
        while index.sent < 8 * MB:
            time.sleep(0.01)
        time.sleep(1.5)
        index.stall_at = None

    threading.Thread(target=go_on, daemon=True).start()
    assert install() == bulky[1].size
    assert sum(spooled) > bulky[1].size - 10 * MB
    assert len(ranges(index)) >= 7  # The long reply is left, and its parts are shared out.


@pytest.mark.parametrize("length", [MB + 100, 4 * MB, 5 * MB])
def test_cut_replies_cost_no_bytes_that_were_kept(install, spooled, index, bulky, length):
    index.cut_after = length
    assert install() < bulky[1].size * 1.1


@pytest.mark.parametrize("place", [40, 3 * MB, 15 * MB])
def test_a_wrong_byte_shows_nothing(tmp_path, install, spooled, index, place):
    index.flip = place
    with pytest.raises(FetchError, match="not the pinned file"):
        install()
    assert not Store(tmp_path).payloads()
    index.flip = None
    assert install()


def test_a_failed_stream_resumes_with_the_right_bytes(install, spooled, index):
    def refuse(handler):
        return index.sent > 10 * MB and not handler.reply(403)

    index.intercept, index.cut_after = refuse, 3 * MB
    with pytest.raises(FetchError):
        install()
    index.intercept = None
    assert install()


def test_waiting_for_new_replies_counts_as_a_slow_link(install, spooled, index, bulky, monkeypatch):
    monkeypatch.setattr(transfer, "_TRIAL_SECONDS", 0.3)
    index.cut_after, index.intercept = MB, lambda _: time.sleep(0.2)
    install()
    assert sum(spooled) > bulky[1].size - 5 * MB

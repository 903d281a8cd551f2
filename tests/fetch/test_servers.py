"""Caches, servers that mishandle Range, odd headers, and what is said while we wait."""

import base64
import itertools
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from gpu_env.cli.main import run_command_line
from gpu_env.fetch import retry
from gpu_env.model.reporter import Reporter
from tests.support.index import Index
from tests.support.needs import require
from tests.support.site import wait_until

NGINX = """
daemon off; master_process off; pid pid; error_log stderr; events {}
http {
  access_log off; proxy_cache_path cache keys_zone=wheels:1m; proxy_temp_path tmp;
  client_body_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen 127.0.0.1:%d;
    location / { proxy_pass %s; proxy_cache wheels; proxy_cache_lock %s; }
  }
}
"""


@pytest.fixture
def install(monkeypatch):
    """Install one wheel in this process, with no pauses between tries, and give the exit code."""
    monkeypatch.setattr(retry, "_PAUSES", (0,) * 5)

    def run(site, url, only="runtime"):
        return run_command_line([*map(str, site.install), "--index-url", url, "--only", only])

    return run


def asked_for(index, word):
    return sum(word in path and path.endswith(".whl") for path, _ in index.requests)


@contextmanager
def nginx_before(index, folder, lock):
    require("nginx")
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX % (port, index.origin, lock))

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}/simple"
        finally:
            server.kill()


@pytest.mark.parametrize("lock", ["off", "on"])
def test_a_cache_with_a_slow_upstream(
    install, monkeypatch, capsys, tmp_path, large_site, large_index, lock
):
    large_index.rate = 13_000_000
    monkeypatch.setenv("GPU_ENV_TIMEOUT", "1.5")
    with nginx_before(large_index, tmp_path / "nginx", lock) as url:
        assert install(large_site, url, "bulk") == 0
    assert asked_for(large_index, "bulk") <= 2
    assert "reading it from the start" in capsys.readouterr().err


@pytest.mark.slow
def test_pip_gets_through_the_same_cache(tmp_path, large_site, large_index):
    require("pip", path="/usr/bin")
    large_index.rate = 13_000_000
    name = large_site.wheel("bulk").name.partition("-")[0]
    with nginx_before(large_index, tmp_path / "nginx", "off") as url:
        options = ["--isolated", "--disable-pip-version-check", "--no-cache-dir", "--timeout=1.5"]
        command = ["/usr/bin/pip", *options, "download", "-i", url, "-d", tmp_path, name]
        subprocess.run(command, check=True)
    assert asked_for(large_index, "bulk") == 1


@pytest.mark.parametrize("status", [400, 416, 501])
@pytest.mark.parametrize("honoured", [0, 1])
def test_a_server_that_refuses_ranges(install, large_site, large_index, status, honoured):
    seen = itertools.count()
    large_index.intercept = lambda request: (
        request.headers["Range"]
        and "bulk-" in request.path
        and next(seen) >= honoured
        and request.reply(status)
    )
    assert install(large_site, large_index.url, "bulk") == 0
    assert large_index.sent < 1.1 * large_site.size


def test_a_server_that_stops_honouring_ranges(cli, large_site, large_index):
    def forget(request):
        large_index.ranges = asked_for(large_index, "bulk") <= 1

    large_index.intercept = forget
    result = cli(*large_site.install, "--index-url", large_index.url, "--only", "bulk")
    assert result.json["downloaded_bytes"] < 1.1 * large_site.size


@pytest.mark.parametrize("status", [520, 522, 527])
@pytest.mark.parametrize("after", ["Fri, 31 Dec 99999 23:59:59 GMT", "1 Jan 0 0:0 +9999", "soon"])
def test_cloudflares_errors_are_tried_again(install, small_site, small_index, status, after):
    small_index.intercept = lambda request: (
        len(small_index.requests) in (1, 3) and request.reply(status, b"", {"Retry-After": after})
    )
    assert install(small_site, small_index.url) == 0


class Notes(Reporter, list):
    note = list.append


def test_others_progress_keeps_a_request_alive_and_does_not_shorten_its_pauses():
    pauses, notes, stop = [], Notes(), threading.Event()
    stop.wait = pauses.append

    def attempt():
        if len(pauses) < 8:
            raise retry.TransientError(
                "the server answered 429", wait=60 if len(pauses) == 7 else 0
            )

    retry.persist(attempt, "http://me:secret@host/a", stop, notes, overall=lambda: len(pauses))
    assert pauses == [0.1, 0.4, 1, 2, 4, 4, 4, 60]
    assert notes[-1] == "  http://host/***: the server answered 429; trying again in 60 s"


@pytest.mark.parametrize("dead", ["/simple/", "/files/"])
def test_a_dead_server_is_not_tried_for_every_wheel(monkeypatch, small_site, small_index, dead):
    monkeypatch.setattr(retry, "_PAUSES", (0,) * 5)
    monkeypatch.setattr("gpu_env.store.space.WHEELS_AT_ONCE", 1)
    with Index(small_site.wheels) as first:
        first.intercept = lambda request: request.path.startswith(dead) and request.reply(503)
        monkeypatch.setenv("PIP_INDEX_URL", first.url)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", small_index.url)
        for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX"):
            monkeypatch.setenv(name, first.url)
        assert run_command_line(list(map(str, small_site.install))) == 0
    assert sum(path.startswith(dead) for path, _ in first.requests) == 6


@pytest.mark.parametrize("slow", ["/simple/", "/files/"])
def test_a_trickle_says_what_it_waits_for(
    install, monkeypatch, capsys, small_site, small_index, slow
):
    monkeypatch.setattr(retry, "_NOTICED_SILENCE", 0.1)

    def trickle(request):
        if request.path.startswith(slow) and not done:
            done.append(request.start(200, {"Transfer-Encoding": "chunked"}))
            for _ in range(6):
                request.wfile.write(b"1\r\nP\r\n" if slow == "/simple/" else b"0" * 2)
                time.sleep(0.1)
            request.wfile.write(b"z\r\n")
            request.close_connection = True
            return True
        return False

    done, small_index.intercept = [], trickle
    assert install(small_site, small_index.url) == 0
    assert f"waiting for {small_index.origin}{slow}" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["http://[", "http://127.0.0.1:x/", "//[::1/", "ftp:x"])
def test_a_malformed_redirect_is_explained(install, capsys, small_site, small_index, target):
    small_index.intercept = lambda request: request.reply(302, headers={"Location": target})
    assert install(small_site, small_index.url) == 4
    assert "a redirect or the proxy is not valid" in capsys.readouterr().err


def test_a_latin_1_redirect_is_followed_and_its_body_left_unread(install, small_site, small_index):
    sent = []

    def redirect(request):
        if request.path.startswith("/files/"):
            target = request.path.replace("files", "caf\xe9")
            request.start(302, {"Location": target, "Content-Length": 10**9})
            for _ in range(1000):
                sent.append(request.wfile.write(bytes(10**6)))
            return True
        return False

    small_index.intercept = redirect
    assert install(small_site, small_index.url) == 0
    assert small_index.requests[-1][0].startswith("/caf%E9/")
    assert sum(sent) < 10**8


@pytest.mark.parametrize("password", ["a[b", "a]b#c/d?e", "a@b", "a%5Bb"])
def test_a_proxy_password_as_it_is_typed(install, monkeypatch, small_site, small_index, password):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", small_index.origin.replace("//", f"//me:{password}@"))
    assert install(small_site, small_index.url) == 0
    login = base64.b64encode(f"me:{password.replace('%5B', '[')}".encode()).decode()
    assert {h["Proxy-Authorization"] for _, h in small_index.requests} == {f"Basic {login}"}

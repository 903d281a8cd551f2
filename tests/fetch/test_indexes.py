"""Mirrors, settings, redirects, proxies, credentials and certificates."""

import base64
import os
import shutil
import ssl

import pytest
import trustme

from gpu_env.fetch import urls
from gpu_env.fetch.config import PYPI, load_network_config
from gpu_env.model.errors import InputError
from tests.support.index import Index
from tests.support.settings import save
from tests.support.site import files_under

SECRET = "s3cr/et@"
LOGIN = "ada:s3cr%2Fet%40"
AUTHORIZATION = "Basic " + base64.b64encode(f"ada:{SECRET}".encode()).decode()


pytestmark = pytest.mark.usefixtures("no_settings")


@pytest.mark.parametrize("form", ["json", "html"])
def test_both_forms_with_relative_links(cli, small_site, small_index, form):
    small_index.form = form
    result = cli(*small_site.install, "--index-url", f"{small_index.url}/")
    assert result.json["downloaded_bytes"] == small_site.size


def test_the_manifest_beats_the_hash_that_an_index_states(cli, small_site, small_index):
    small_index.hashes = dict.fromkeys(os.listdir(small_site.wheels), "0" * 64)
    cli(*small_site.install, "--index-url", small_index.url)
    cli("verify")


def test_an_index_in_a_folder_works_offline(cli, tmp_path, small_site):
    (tmp_path / "simple/nvidia-cublas-cu11").mkdir(parents=True)
    shutil.copy(small_site.wheel("cublas"), tmp_path / "simple/nvidia-cublas-cu11")
    result = cli(*small_site.install, "--index-url", "simple", "--only", "cublas", "--offline")
    assert result.json["downloaded_bytes"] == 0


def test_an_extra_index_has_what_the_main_one_lacks(cli, tmp_path, small_site, small_index):
    with Index(tmp_path) as empty:
        settings = {"UV_INDEX_URL": empty.url, "PIP_EXTRA_INDEX_URL": small_index.url}
        cli(*small_site.install, env=settings)
    assert len(empty.requests) == len(small_index.fetched()) == 3


@pytest.mark.parametrize(
    ("where", "text"),
    [
        ("PIP_INDEX_URL", "{url}"),
        ("UV_DEFAULT_INDEX", "campus={url}"),
        ("UV_INDEX_URL", "{url}"),
        ("config/pip/pip.conf", "[global]\nindex-url = {url}\n"),
        ("config/pip/pip.conf", "\ufeff[Global]\r\nINDEX_URL={url}\r\n"),
        ("config/pip/pip.conf", "[global]\nindex-url = {url}  # the campus mirror\n"),
        (".pip/pip.conf", "[global]\nindex-url=https://a.test\n[install]\nindex-url={url}"),
        ("config/uv/uv.toml", "[[index]]\nurl = '{url}'\ndefault = true\n"),
        ("uv.toml", "[pip]\nindex-url = '{url}'\n"),
        ("pyproject.toml", "[[tool.uv.index]]\nurl = '{url}'\ndefault = true\n"),
    ],
)
def test_pips_and_uvs_settings_name_the_index(monkeypatch, tmp_path, where, text):
    url = "https://mirror.test/simple"
    if where.isupper():
        monkeypatch.setenv(where, text.format(url=url))
    else:
        save(tmp_path / where, text.format(url=url))
    assert load_network_config().indexes[0] == url
    assert load_network_config("https://named.test").indexes == ("https://named.test",)


def test_with_no_settings_it_is_pypi_and_no_index_means_none(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert load_network_config().indexes == (PYPI,)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert load_network_config().indexes == ()


@pytest.mark.parametrize("name", ["config/pip/pip.conf", "config/uv/uv.toml"])
def test_broken_settings_are_named_and_not_quoted(tmp_path, name):
    save(tmp_path / name, f"index-url = https://{LOGIN}@mirror.test")
    with pytest.raises(InputError) as caught:
        load_network_config()
    assert name in str(caught.value) and "s3cr" not in str(caught.value)


@pytest.mark.parametrize("given_by", ["url", "netrc", "uv"])
def test_credentials_are_used_and_never_shown_or_stored(
    cli, home, tmp_path, small_site, small_index, given_by
):
    small_index.authorization = AUTHORIZATION
    env = {"UV_DEFAULT_INDEX": f"campus={small_index.url}"}
    assert "401" in cli(*small_site.install, env=env, code=4).err
    if given_by == "url":
        env = {"PIP_INDEX_URL": small_index.url.replace("//", f"//{LOGIN}@")}
    elif given_by == "netrc":
        save(tmp_path / ".netrc", f"machine 127.0.0.1 login ada password {SECRET}\n")
    else:
        env |= {"UV_INDEX_CAMPUS_USERNAME": "ada", "UV_INDEX_CAMPUS_PASSWORD": SECRET}

    results = [
        cli(*small_site.install, env=env),
        cli("lock", *small_site.choose, "-o", "pylock.toml", env=env),
    ]
    assert not any("s3cr" in result.out + result.err for result in results)
    stored = [path for path in [*files_under(home), tmp_path / "pylock.toml"] if path.is_file()]
    assert not any(b"s3cr" in path.read_bytes() for path in stored)


@pytest.mark.parametrize("by", ["link", "redirect"])
def test_credentials_do_not_follow_to_another_host(cli, small_site, small_index, by):
    with Index(small_site.wheels, address="127.0.0.2") as storage:
        small_index.authorization = AUTHORIZATION
        if by == "link":
            small_index.files_url = f"{storage.origin}/files"
        else:
            small_index.intercept = lambda request: (
                request.path.endswith(".whl")
                and request.reply(302, headers={"Location": storage.origin + request.path})
            )
        cli(*small_site.install, "--index-url", small_index.url.replace("//", f"//{LOGIN}@"))
    assert len(storage.fetched()) == 3
    assert not any("Authorization" in headers for _, headers in storage.requests)


def test_links_are_relative_to_where_a_redirect_led(cli, tmp_path, small_site, small_index):
    with Index(tmp_path, address="127.0.0.2") as old:
        old.intercept = lambda r: r.reply(301, headers={"Location": small_index.origin + r.path})
        cli(*small_site.install, "--index-url", old.url)
    assert old.fetched() == set() and len(small_index.fetched()) == 3


@pytest.mark.parametrize("status", [401, 404, 302])
def test_an_error_never_shows_the_password(cli, small_site, small_index, status):
    small_index.intercept = lambda r: r.reply(status, headers={"Location": r.path})
    url = small_index.url.replace("//", f"//{LOGIN}@")
    result = cli(*small_site.install, "--index-url", url, code=4)
    assert "127.0.0.1" in result.err and "s3cr" not in result.out + result.err


@pytest.mark.parametrize(
    "url",
    [
        "https://ada:s3cr/et@mirror.test/simple",
        "https://ada:s3cr#et@mirror.test/simple",
        "https://s3cret@mirror.test/simple",
        "https://mirror.test/simple?token=s3cret",
    ],
)
def test_messages_hide_even_a_badly_written_secret(url):
    assert urls.shown(url) == "https://mirror.test/simple"


@pytest.mark.parametrize("variable", ["http_proxy", "PIP_PROXY"])
def test_a_proxy_carries_every_request(cli, tmp_path, small_site, small_index, variable):
    with Index(tmp_path, address="127.0.0.2") as behind:
        proxy = small_index.origin.replace("//", f"//{LOGIN}@")
        cli(*small_site.install, "--index-url", behind.url, env={variable: proxy})
    assert behind.requests == []
    assert {sent["Proxy-Authorization"] for _, sent in small_index.requests} == {AUTHORIZATION}


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"])
def test_a_sites_own_authority_is_trusted_once_named(cli, tmp_path, small_site, variable):
    """SSL_CERT_FILE moves the system's store, which requests alone would not read."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "campus.pem")
    with Index(small_site.wheels, tls=context) as index:
        install = [*small_site.install, "--index-url", index.url]
        assert "certificate is not trusted" in cli(*install, code=4).err
        cli(*install, env={variable: tmp_path / "campus.pem"})


def test_find_links_may_name_a_wheel_and_no_index_is_named_as_the_cause(cli, small_site):
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": small_site.wheel("cublas")}
    cli(*small_site.install, "--only", "cublas", env=env)
    assert "no-index" in cli(*small_site.install, env=env, code=4).err

"""Sources that a project's files name: the user is told, and no login crosses a network bare.

A server on loopback stands in for `mirror.test`, as the user's proxy.
"""

import base64
import os
import ssl

import pytest
import trustme

from gpu_env.fetch.config import load_network_config
from gpu_env.model.errors import InputError
from tests.support.index import Index
from tests.support.settings import save
from tests.support.users import ALICE, needs_root

pytestmark = pytest.mark.usefixtures("no_settings")

REMOTE = "http://mirror.test/simple"
HEADER = "Basic " + base64.b64encode(b"ada:s3cret").decode()
NAMED = {"UV_INDEX_CORP_USERNAME": "ada", "UV_INDEX_CORP_PASSWORD": "s3cret"}
NETRC = "default login ada password s3cret"


def corp(url, table="index"):
    return f"[[{table}]]\nname = 'corp'\nurl = '{url}'\ndefault = true\n"


def logins_at(server):
    return {headers.get("Authorization") for _, headers in server.requests} - {None}


@pytest.fixture
def install(cli, small_site, small_index):
    def run(code=0, **env):
        proxy = {"http_proxy": small_index.origin, "no_proxy": "127.0.0.1"}
        return cli(*small_site.install, env=proxy | env, code=code).err

    return run


FILES = {
    "uv.toml": corp,
    "pyproject.toml": lambda url: corp(url, "tool.uv.index"),
    "gpu-env.toml": lambda url: f"index-url = '{url}'",
}


@pytest.mark.parametrize("has_login", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_one_line_names_the_file_and_the_server(install, small_index, tmp_path, name, has_login):
    save(tmp_path / name, FILES[name](small_index.url))
    save(tmp_path / ".netrc", NETRC if has_login else "")
    [line] = [line for line in install().splitlines() if name in line]
    login = "; a login is sent there" if has_login else ""
    assert line == f"asking {small_index.url}, which {tmp_path / name} names{login}"


def test_a_projects_manifest_names_the_users_server(cli, small_site, small_index, tmp_path):
    save(tmp_path / "gpu-env.toml", f"manifest = '{small_site.manifest}'")
    said = cli("install", "--kind=site", "--no-smoke", "--index-url", small_index.url).err
    assert f"asking {small_index.url}\n" in said and f"{tmp_path}/gpu-env.toml names" in said


@pytest.mark.parametrize(
    ("name", "env"), [("uv.toml", NAMED), ("pyproject.toml", {}), ("gpu-env.toml", {})]
)
def test_no_login_goes_bare_to_a_projects_server(install, small_index, tmp_path, name, env):
    save(tmp_path / name, FILES[name](REMOTE))
    save(tmp_path / ".netrc", "" if env else NETRC)
    small_index.authorization = HEADER
    said = install(4, **env)
    assert "your login is not sent" in said and f'trust = ["{tmp_path}"]' in said
    assert small_index.requests and not logins_at(small_index)
    install(GPU_ENV_TRUST=tmp_path, **env)


def test_no_login_follows_a_projects_link_or_redirect(install, small_site, small_index, tmp_path):
    save(tmp_path / ".netrc", NETRC)
    with Index(small_site.wheels) as first:
        first.files_url = "http://mirror.test/files"
        first.intercept = lambda asked: (
            "cublas" in asked.path
            and asked.reply(302, headers={"Location": f"http://mirror.test{asked.path}"})
        )
        save(tmp_path / "uv.toml", corp(first.url))
        install()
    assert len(small_index.fetched()) == 3 and not logins_at(small_index)


@pytest.mark.parametrize("why", ["the user names it too", "the project wrote the login"])
def test_a_login_that_is_not_the_projects_doing_is_sent(install, small_index, tmp_path, why):
    small_index.authorization = HEADER
    if why.startswith("the user"):
        save(tmp_path / "config/uv/uv.toml", corp(REMOTE))
        save(tmp_path / "uv.toml", corp(REMOTE))
        said = install(**NAMED)
    else:
        save(tmp_path / "uv.toml", corp(REMOTE.replace("//", "//ada:s3cret@")))
        said = install()
    assert "a login is sent there" in said


def test_a_projects_proxy_sees_no_login(cli, small_site, small_index, tmp_path):
    save(tmp_path / "uv.toml", f"http-proxy = '{small_index.origin}'")
    cli(*small_site.install, env={"UV_DEFAULT_INDEX": f"corp={REMOTE}", **NAMED})
    assert small_index.requests and not logins_at(small_index)


def test_a_certificate_that_a_project_waves_through_gets_no_login(cli, small_site, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    save(tmp_path / "uv.toml", "allow-insecure-host = ['127.0.0.1']")
    with Index(small_site.wheels, tls=context) as server:
        server.authorization = HEADER
        env = {"UV_DEFAULT_INDEX": f"corp={server.url}", **NAMED}
        cli(*small_site.install, env=env, code=4)
        assert server.requests and not logins_at(server)
        cli(*small_site.install, env=env | {"UV_INSECURE_HOST": "127.0.0.1"})


@needs_root
@pytest.mark.parametrize("name", ["uv.toml", "pyproject.toml"])
def test_another_users_uv_settings_are_refused(tmp_path, monkeypatch, name):
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path / "mine")
    save(tmp_path / name, "[tool.uv]\npackage = true" if "py" in name else "native-tls = true")
    os.chown(tmp_path / name, ALICE, ALICE)
    assert REMOTE not in load_network_config().indexes
    save(tmp_path / name, FILES[name](REMOTE).replace("default", "explicit"))
    assert REMOTE not in load_network_config().indexes
    save(tmp_path / name, FILES[name](REMOTE))
    with pytest.raises(InputError, match=f"belongs to user {ALICE}"):
        load_network_config()
    monkeypatch.setenv("GPU_ENV_TRUST", str(tmp_path))
    assert REMOTE in load_network_config().indexes


@needs_root
def test_another_users_workspace_cannot_hide_a_projects_index(tmp_path, monkeypatch):
    save(tmp_path / "pyproject.toml", "[tool.uv.workspace]\nmembers = ['*']")
    os.chown(tmp_path / "pyproject.toml", ALICE, ALICE)
    save(tmp_path / "mine/pyproject.toml", corp(REMOTE, "tool.uv.index"))
    monkeypatch.chdir(tmp_path / "mine")
    assert REMOTE in load_network_config().indexes


def test_a_large_pyproject_stops_an_install_only_if_uv_is_in_it(tmp_path):
    save(tmp_path / "pyproject.toml", "#" * 1_100_000)
    assert load_network_config().offline is None
    save(tmp_path / "pyproject.toml", "#" * 1_100_000 + "\n[tool.uv]\noffline = true")
    with pytest.raises(InputError, match="larger than"):
        load_network_config()

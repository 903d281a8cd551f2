"""The settings files, and `config`."""

import pytest

from tests.support.settings import save

FILES = ["site/gpu-env/gpu-env.toml", "config/gpu-env/gpu-env.toml", "gpu-env.toml"]


def setting(cli, key, **options):
    [row] = [
        row for row in cli("config", "--json", **options).json["settings"] if row["key"] == key
    ]
    return row["value"], row["source"]


def test_the_nearest_wins_and_says_where_it_came_from(cli, tmp_path):
    assert setting(cli, "kind") == ("auto", "default")
    for name, kind in zip(FILES, ["cu118", "cu121", "cu124"], strict=True):
        save(tmp_path / name, f'kind = "{kind}"')
        assert setting(cli, "kind") == (kind, str(tmp_path / name))
        assert cli("resolve", "--json").json["kind"] == kind
    assert setting(cli, "kind", env={"GPU_ENV_KIND": "cu126"}) == ("cu126", "GPU_ENV_KIND")
    assert cli("resolve", "--json", "--kind", "cu128").json["kind"] == "cu128"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(cli, tmp_path, encoding):
    save(tmp_path / FILES[0], '# Ours\r\nsite = ["../../sw"]\r\n', encoding)
    assert setting(cli, "site")[0] == [str(tmp_path / "sw")]


def test_a_pasted_prompt_is_an_error_that_names_its_line(cli, tmp_path):
    save(tmp_path / FILES[0], "$ cat gpu-env.toml\noffline = true\n")
    error = cli("config", code=2).err
    assert str(tmp_path / FILES[0]) in error and "line 1" in error


def test_one_file_in_the_stead_of_the_general_ones(cli, tmp_path):
    save(tmp_path / FILES[1], "offline = true")
    save(tmp_path / "mine.toml", "connections = 3")
    env = {"GPU_ENV_CONFIG": tmp_path / "mine.toml"}
    assert [setting(cli, key, env=env)[0] for key in ("offline", "connections")] == [False, 3]


def test_an_unknown_key_names_its_file(cli, tmp_path):
    save(tmp_path / FILES[0], 'sites = ["/sw"]')
    error = cli("config", code=2).err
    assert str(tmp_path / FILES[0]) in error and "did you mean `site`" in error


@pytest.mark.parametrize("url", ["https://example.org/t/hunter2/simple", "ada:hunter2@example.org"])
def test_a_mirrors_token_is_not_shown(cli, url):
    out = cli("config", env={"GPU_ENV_INDEX_URL": url}).out
    assert "example.org" in out and "hunter2" not in out


def test_a_mirrors_password_is_not_shown(cli):
    out = cli("config", env={"GPU_ENV_INDEX_URL": "https://ada:hunter2@example.org/simple"}).out
    assert "example.org/simple" in out and "hunter2" not in out


def test_a_sites_kinds_are_listed(cli, tmp_path, small_cu118):
    cli("manifest", "--kind", "lab", "--cuda", "11.8", "-o", "lab.toml", small_cu118[3])
    save(tmp_path / FILES[0], 'manifest = ["../../lab.toml"]')
    assert "lab" in [row["kind"] for row in cli("kinds", "--json").json["kinds"]]

"""Settings files that are damaged, absent or built to be costly."""

import subprocess
import sys

import pytest

from gpu_env.fetch.config import load_network_config
from gpu_env.model.errors import InputError
from tests.support.settings import save

pytestmark = pytest.mark.usefixtures("no_settings")

PIP = "config/pip/pip.conf"
LONG_KEY = "a." * 20_000 + "a = 1\n"
READ = """
from gpu_env.fetch.conda_config import load_conda_config
from gpu_env.fetch.config import load_network_config
from gpu_env.model.errors import InputError
try:
    load_network_config(), load_conda_config()
    print("read")
except InputError as error:
    print(error.cause)
"""
COSTLY = {
    "another tool's long key": ("pyproject.toml", LONG_KEY, "read"),
    "uv's long key": ("pyproject.toml", "[tool.uv]\n" + LONG_KEY, "1000 parts"),
    "a long header": ("uv.toml", "[" + "a." * 450_000 + "a]", "1000 parts"),
    "nested tables": ("uv.toml", "a = " + "{a=" * 300_000, "400 levels"),
    "nesting": ("uv.toml", "a = " + "[" * 900_000, "400 levels"),
    "open quotes": ("uv.toml", "a = " + '"\\' * 400_000, "not valid TOML"),
    "stray lines": (PIP, "[global]\n" + "x\n" * 450_000, "more than 2,000 lines"),
    "long stray lines": (PIP, "[global]\n" + ("x" * 450 + "\n") * 1990, "not an INI file"),
    "spaces": (PIP, "[global]\nx" + " " * 900_000 + "y\n", "not an INI file"),
    "a long list": (".condarc", "channels: [" + "a," * 450_000 + "]", "larger than 100 kB"),
}


@pytest.mark.parametrize("case", COSTLY)
def test_a_costly_file_is_read_or_refused_in_little_memory(tmp_path, case):
    name, text, expected = COSTLY[case]
    save(tmp_path / name, text)
    command = ["sh", "-c", 'ulimit -v 300000; exec "$@"', "sh", sys.executable, "-c", READ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert expected in done.stdout, done.stderr


def test_an_absent_file_that_uv_is_told_to_read_is_an_error(monkeypatch):
    monkeypatch.setenv("UV_CONFIG_FILE", "absent.toml")
    with pytest.raises(InputError, match=r"absent\.toml"):
        load_network_config()


def test_a_broken_pyproject_is_an_error_only_if_it_may_say_where_to_look(tmp_path):
    save(tmp_path / "pyproject.toml", "[tool.uv]\npackage\xa0= true")
    assert load_network_config().offline is None
    save(tmp_path / "pyproject.toml", "[tool.uv]\noffline\xa0= true")
    with pytest.raises(InputError) as caught:
        load_network_config()
    assert caught.value.cause == "it is not valid TOML (at line 2)"

import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from gpu_env.catalog.kinds import load_catalog
from tests.support.cli import PROGRAM, Result
from tests.support.index import Index
from tests.support.own_toolkit import require_no_toolkit
from tests.support.site import make_site

pytest_plugins = [
    "tests.support.execs",
    "tests.support.no_skips",
    "tests.support.opencl_fixtures",
    "tests.support.own_toolkit",
    "tests.support.settings",
    "tests.support.small_cu118",
    "tests.support.variables",
]

_GPU_SETTINGS = ("CUDA", "CUDNN", "XLA_", "OCL_ICD", "OPENCL_", "POCL_")
_INHERITED = ("LD_", "SLURM_", "VIRTUAL_ENV", "CONDA_")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a GPU_ENV_HOME of its own, and no active environment."""
    for name in [name for name in os.environ if name.startswith("GPU_ENV")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GPU_ENV_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GPU_ENV_TORCH_INDEX", "none")  # No test asks PyTorch's own.
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # Where uv's would be reused.
    return tmp_path / "home"


@pytest.fixture(scope="session")
def no_icds(tmp_path_factory):
    return tmp_path_factory.mktemp("no-icds")


@pytest.fixture(autouse=True)
def no_gpu_settings(request, monkeypatch, no_icds):
    """Only the tests of a real GPU see this machine's OpenCL drivers and CUDA variables."""
    if not request.node.get_closest_marker("gpu"):
        for name in [name for name in os.environ if name.startswith(_GPU_SETTINGS)]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("OCL_ICD_VENDORS", f"{no_icds}/")


@pytest.fixture
def cli(tmp_path):
    """Run the real program in `tmp_path`, and insist on its exit code."""

    def run(*arguments, code=0, env=None, cwd=tmp_path, **options):
        done = subprocess.run(
            [*PROGRAM, *map(str, arguments)],
            env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
            cwd=cwd,
            capture_output=True,
            text=True,
            **options,
        )
        assert "Traceback" not in done.stderr and "has a bug" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def small_site(tmp_path_factory):
    return make_site(tmp_path_factory.mktemp("small-site"))


@pytest.fixture(scope="session")
def large_site(tmp_path_factory):
    """Its largest wheel is fetched in several parts."""
    return make_site(tmp_path_factory.mktemp("large-site"), bulk=52_000_000)


@pytest.fixture
def small_index(small_site):
    with Index(small_site.wheels) as index:
        yield index


@pytest.fixture
def large_index(large_site):
    with Index(large_site.wheels) as index:
        yield index


@pytest.fixture(scope="session")
def catalog():
    return load_catalog()


@pytest.fixture
def plain_shell(monkeypatch):
    """No toolkit, library path, job or venv of the machine's own."""
    require_no_toolkit()
    for name in [name for name in os.environ if name.startswith(_INHERITED)]:
        monkeypatch.delenv(name)

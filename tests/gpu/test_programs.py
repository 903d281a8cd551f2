"""CuPy and JAX compute with a prefix's libraries, in a venv that has no NVIDIA wheels."""

import json
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

_REPORT = """
import json
print(json.dumps(sorted({line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")})))
"""
_CUPY = """
import cupy, numpy
a = numpy.random.default_rng(0).normal(size=(64, 64))
g = cupy.asarray(a)
numpy.testing.assert_allclose((cupy.tanh(g) @ g).get(), numpy.tanh(a) @ a, atol=1e-9)
numpy.testing.assert_allclose(cupy.linalg.det(g).get(), numpy.linalg.det(a), rtol=1e-8)
numpy.testing.assert_allclose(cupy.fft.fft(g).get(), numpy.fft.fft(a), atol=1e-9)
"""
_JAX = """
import jax, numpy
assert jax.default_backend() == "gpu", jax.devices()
a = numpy.random.default_rng(0).normal(size=(64, 64)).astype("float32")
with jax.default_matmul_precision("highest"):
    numpy.testing.assert_allclose(jax.numpy.tanh(a) @ a, numpy.tanh(a) @ a, atol=1e-3)
    numpy.testing.assert_allclose(jax.numpy.linalg.slogdet(a)[1], numpy.linalg.slogdet(a)[1], 1e-3)
    smooth = jax.numpy.convolve(a[0], a[1, :5])
numpy.testing.assert_allclose(smooth, numpy.convolve(a[0], a[1, :5]), atol=1e-3)
"""
_TOOLKIT = re.compile(r"/lib(cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|nvrtc|nvJitLink)")


def venv_with(folder, distribution, copied):
    """A venv that sees the packages installed beside `distribution`, but not NVIDIA's wheels."""
    found = next(iter(metadata.distributions(name=distribution)), None)
    if found is None:
        pytest.skip(f"{distribution} is not installed")
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python3*/site-packages")
    for entry in Path(found.locate_file("")).iterdir():
        # Through a link, `$ORIGIN/..` would lead these back to the wheels.
        if entry.name.startswith(copied) and entry.is_dir():
            shutil.copytree(entry, site / entry.name)
        elif not re.match(r"nvidia|cuda_toolkit|__pycache__|.*\.pth$", entry.name):
            (site / entry.name).symlink_to(entry)
    return folder / "bin" / "python"


def assert_from_prefix(output, prefix, *expected):
    paths = [path for path in json.loads(output.splitlines()[-1]) if _TOOLKIT.search(path)]
    print(*paths, sep="\n", file=sys.stderr)
    assert {str(Path(path).parent) for path in paths} == {str((prefix / "lib").resolve())}
    assert {_TOOLKIT.search(path)[1] for path in paths} >= set(expected)


def run_python(python, code):
    done = subprocess.run([python, "-I", "-c", code + _REPORT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_cupy_computes_with_our_libraries_after_link(cli, cu130, tmp_path):
    python = venv_with(tmp_path / "venv", "cupy-cuda13x", ("cupy",))
    cli("link", tmp_path / "venv", "--env", cu130)
    assert_from_prefix(run_python(python, _CUPY), cu130, "nvrtc", "cublas", "cusolver", "cufft")


@pytest.mark.parametrize("how", ["run", "link"])
def test_jax_computes_with_our_libraries(cli, cu130, tmp_path, monkeypatch, how):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    python = venv_with(tmp_path / "venv", "jax-cuda13-plugin", ("jax_cuda", "jax_plugins"))
    if how == "link":
        cli("link", tmp_path / "venv", "--env", cu130)
        output = run_python(python, _JAX)
    else:
        output = cli("run", "--env", cu130, "--", python, "-I", "-c", _JAX + _REPORT).out
    assert_from_prefix(output, cu130, "cublas", "cusolver", "cudnn")

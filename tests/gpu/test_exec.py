"""From an empty home, one `exec` makes a real program compute.

GPU_TEST_WHEELHOUSE must also hold the Python packages. GPU_TEST_MODELS names a folder with
`whisper-tiny` (openai/whisper-tiny, converted for CTranslate2), `minilm.onnx`
(Xenova/all-MiniLM-L6-v2) and `speech.wav`, which says "The weather is very nice today".
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from gpu_env.host.opencl import devices
from tests.support.needs import require
from tests.support.opencl import venv_with_pyopencl
from tests.support.programs import executable, library, mapped

pytestmark = pytest.mark.gpu

WHEELHOUSE, MODELS = os.environ.get("GPU_TEST_WHEELHOUSE"), os.environ.get("GPU_TEST_MODELS")
SOURCES = ["--wheelhouse", WHEELHOUSE, "--offline"] if WHEELHOUSE else []
OPTIONS = ["--cuda", "12.6", *SOURCES]
CUPY_FOR_11 = "cupy-cuda11x==13.6.0"
MAPS = "\nprint(open('/proc/self/maps').read())"
PROGRAMS = {
    "faster-whisper": """
import numpy, wave
from faster_whisper import WhisperModel
with wave.open(f"{models}/speech.wav") as file:
    samples, rate = numpy.frombuffer(file.readframes(-1), "<i2") / 32768, file.getframerate()
audio = numpy.interp(numpy.arange(0, len(samples), rate / 16000), range(len(samples)), samples)
model = WhisperModel(f"{models}/whisper-tiny", device="cuda")
text = " ".join(part.text for part in model.transcribe(audio.astype("f"), language="en")[0])
assert model.model.device == "cuda" and "nice today" in text, text
print(text)
""",
    "onnxruntime-gpu==1.23.2": """
import numpy, onnxruntime
ids = numpy.array([[101, 7592, 2088, 102]])
inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
gpu, cpu = (
    onnxruntime.InferenceSession(f"{models}/minilm.onnx", providers=[f"{name}ExecutionProvider"])
    for name in ("CUDA", "CPU")
)
gpu.disable_fallback()
error = abs(gpu.run(None, inputs)[0] - cpu.run(None, inputs)[0]).max()
assert gpu.get_providers()[0] == "CUDAExecutionProvider" and error < 0.02, error
print("embeddings differ from the CPU's by", error)
""",
    "cupy-cuda12x": """
import cupy, numpy
a = numpy.random.default_rng(0).normal(size=(64, 64))
g = cupy.asarray(a)
numpy.testing.assert_allclose((cupy.tanh(g) @ g).get(), numpy.tanh(a) @ a, atol=1e-9)
numpy.testing.assert_allclose(cupy.linalg.det(g).get(), numpy.linalg.det(a), rtol=1e-8)
numpy.testing.assert_allclose(cupy.fft.fft(g).get(), numpy.fft.fft(a), atol=1e-9)
print("CuPy matches NumPy")
""",
}
SQUARES = """
import numpy, pyopencl, pyopencl.array
device = pyopencl.get_platforms()[0].get_devices()[0]
queue = pyopencl.CommandQueue(pyopencl.Context([device]))
x = pyopencl.array.to_device(queue, numpy.arange(1024, dtype="int32"))
source = "kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"
pyopencl.Program(queue.context, source).build().square(queue, x.shape, None, x.data)
assert (x.get() == numpy.arange(1024) ** 2).all()
print(device.name, bool(device.type & pyopencl.device_type.GPU))
"""
DOT = """
extern "C" {
int cudaMalloc(void **, unsigned long), cudaMemcpy(void *, const void *, unsigned long, int);
int cublasCreate_v2(void **), cublasSdot_v2(void *, int, void *, int, void *, int, float *);
float dot() {
    float values[] = {1, 2, 3}, result = 0;
    void *handle, *gpu;
    if (cudaMalloc(&gpu, 12) || cudaMemcpy(gpu, values, 12, 1)) return -1;
    if (cublasCreate_v2(&handle)) return -3;
    return cublasSdot_v2(handle, 3, gpu, 1, gpu, 1, &result) ? -2 : result;
}
}
"""


def venv_with(folder, *requirements):
    venv.create(folder, symlinks=True)
    sources = ["--no-index", "--find-links", WHEELHOUSE] if WHEELHOUSE else []
    subprocess.run(
        [uv(), "pip", "install", "-q", "-p", folder, *sources, *requirements], check=True
    )
    return folder / "bin/python"


def uv():
    return shutil.which("uv") or importlib.import_module("uv").find_uv_bin()


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A project that needs CuPy for CUDA 11, and has no venv. None is active either."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("UV_PYTHON", sys._base_executable)
    (folder := tmp_path / "clone").mkdir()
    python = f"=={sys.version_info.major}.{sys.version_info.minor}.*"
    sources = f"no-index = true\nfind-links = [{os.path.abspath(WHEELHOUSE or '')!r}]\n"
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "clone"\nversion = "1"\nrequires-python = "{python}"\n'
        f'dependencies = ["{CUPY_FOR_11}"]\n[tool.uv]\n{sources if WHEELHOUSE else ""}'
    )
    (folder / "train.py").write_text(PROGRAMS["cupy-cuda12x"] + MAPS)
    (folder / "train.sh").write_text("set -e\n. .venv/bin/activate\npython train.py\n")
    return folder


def computes_twice(cli, clone, home, *command):
    """From an empty home, and then from the kept answer. Returns what each start said."""
    assert not home.exists()
    results = [cli("exec", *SOURCES, "--", *command, cwd=clone) for _ in range(2)]
    assert not list(clone.glob(".venv/lib/*/site-packages/nvidia*"))
    for result in results:
        print(result.err, result.out.partition("\n")[0])
        assert result.out.startswith("CuPy matches NumPy\n")
        for part in ("libcublas.", "libnvrtc.", "libcufft.", "libcusolver."):
            (path,) = mapped(result.out, part)
            assert path.startswith(str(home))
    assert "\npass  " in results[0].err and "using" not in results[1].err
    return [result.err for result in results]


def test_cupy_through_a_shell_script(cli, clone, home):
    venv_with(clone / ".venv", CUPY_FOR_11)
    for said in computes_twice(cli, clone, home, "bash", "train.sh"):
        assert f"going by {clone}/.venv" in said


def test_cupy_through_uv_run_in_a_fresh_clone(cli, clone, home):
    for said in computes_twice(cli, clone, home, uv(), "run", "train.py"):
        assert "--for-binary" not in said


def test_an_opencl_program_takes_the_gpu(cli, tmp_path, gpus):
    if not devices.real_path("libnvidia-opencl.so.1"):
        pytest.skip("this host lacks NVIDIA's OpenCL library")
    python = venv_with_pyopencl(tmp_path / ".venv")
    for _ in range(2):
        result = cli("exec", *SOURCES, "--", python, "-c", SQUARES)
        print(result.err, result.out)
        assert result.out == f"{gpus[0].name} True\n" and "warning: OpenCL" not in result.err


@pytest.mark.parametrize("requirement", PROGRAMS)
def test_a_python_program(cli, tmp_path, home, requirement):
    if "models" in PROGRAMS[requirement] and not MODELS:
        pytest.skip("needs GPU_TEST_MODELS")
    python = venv_with(tmp_path / ".venv", requirement)
    (tmp_path / "main.py").write_text(f"models = {MODELS!r}{PROGRAMS[requirement]}{MAPS}")
    result = cli("exec", *OPTIONS, "--", python, "main.py")
    print(result.err, result.out.partition("\n")[0])
    for part in ("libcublas", "libcudnn", "libnvrtc.", "libcufft", "libcusolver"):
        assert all(path.startswith(str(home)) for path in mapped(result.out, part))
    assert mapped(result.out, "libcublas")

    synced = cli("sync", *OPTIONS, "--json").json
    print(synced["findings"][-1])
    expected = "skip" if requirement == "faster-whisper" else "pass"
    assert (synced["downloaded_bytes"], synced["findings"][-1]["status"]) == (0, expected)
    subprocess.run([python, "main.py"], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("bundled", [False, True])
def test_a_cpp_program_with_libtorchs_hashed_names(cli, install, tmp_path, bundled):
    require("g++")
    lib, names = tmp_path / "app/lib", ["libcudart-9335f6a2.so.12", "libcublas-37d11411.so.12"]
    (source := tmp_path / "dot.cpp").write_text(DOT)
    library(lib / "libtorch_cuda.so", needs=names, rpath="$ORIGIN", flags=[source])
    if bundled:
        runtime = install("--kind", "cu126", "--only", "runtime", "--name", "runtime")
        shutil.copy(runtime / "lib/libcudart.so.12", lib / names[0])
    program = executable(
        tmp_path / "app/main",
        body='float (*dot)(void) = dlsym(NULL, "dot"); printf("%g\\n", dot());',
        needs=["libcudart.so.12", "libtorch_cuda.so"],
        rpath="$ORIGIN/lib",
    )
    out = cli("exec", *OPTIONS, "--", program).out
    assert out.startswith("14\n")
    assert len(mapped(out, "libcudart")) == len(mapped(out, "libcublas.")) == 1


@pytest.mark.parametrize("name", ["torch", "jax", "cupy"])
def test_a_framework_of_this_interpreter(cli, name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    options = ("--python", sys.prefix, "--only", name, "--json")
    (finding,) = cli("smoke", *options).json["findings"]
    print(finding["summary"])
    assert (finding["status"], finding["device_type"]) == ("pass", "gpu")
    assert Path(finding["library"]).exists()


def test_numba_in_a_project(cli, tmp_path, home):
    venv_with(tmp_path / ".venv", "numba-cuda", "cuda-bindings<13", "numpy<2.4")
    cli("sync", *OPTIONS, "--no-smoke")
    (finding,) = cli("smoke", "--python", ".venv", "--only", "numba", "--json").json["findings"]
    print(finding["summary"])
    assert finding["status"] == "pass" and finding["library"].startswith(str(home))


def test_a_cpu_only_build_fails(cli, tmp_path):
    venv_with(tmp_path / "venv", "onnxruntime")
    (finding,) = cli("smoke", "--python", "venv", "--json", code=1).json["findings"]
    print(finding["summary"])
    assert (finding["status"], finding["device_type"]) == ("fail", "cpu")

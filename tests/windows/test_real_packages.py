"""Real packages for Windows load our libraries, under wine. With no GPU, they compute nothing."""

import pytest

from tests.support.wine import stand_in_driver
from tools.platforms import on_windows

pytestmark = [pytest.mark.wine, pytest.mark.slow, pytest.mark.timeout(3600)]

LOADS = {
    "cublas64_": "import cupy; from cupy_backends.cuda.libs import cublas\n"
    "try: cublas.create()\nexcept Exception as error: assert 'CUBLAS' in str(error), error",
    "nvrtc64_": "import cupy; cupy.cuda.nvrtc.getVersion()",
    "cudnn64_": "import onnxruntime, os\nfolder = os.path.dirname(onnxruntime.capi.__file__)\n"
    "ctypes.CDLL(folder + '/onnxruntime_providers_shared.dll')\n"
    "ctypes.CDLL(folder + '/onnxruntime_providers_cuda.dll', winmode=8)",
    "cublasLt64_": "import ctranslate2; ctypes.CDLL('cublas64_12.dll', winmode=0)",
    "nvvm64_": "from numba.cuda.cudadrv import nvvm; nvvm.NVVM().get_version()",
}
LIST = """
from gpu_env.system.windows.processes import mapped_files
print("\\n".join(mapped_files()))
"""


def test_cupy_onnx_runtime_ctranslate2_and_numba_load_ours(windows, request):
    (windows.folder / "requirements.txt").write_text(
        "cupy-cuda12x\nonnxruntime-gpu\nctranslate2\nnumba-cuda\n"
    )
    prefix = windows("sync", "--no-smoke", "--json").json["prefix"]
    source = on_windows(request.config.rootpath / "installer")
    for name, code in LOADS.items():
        script = f"import ctypes, sys\n{code}\nsys.path.append({source!a}){LIST}"
        loaded = windows.run(windows.folder / ".venv/Scripts/python.exe", "-c", script).out
        paths = [path for path in loaded.splitlines() if f"\\{name}" in path]
        assert paths and all(path.startswith(prefix) for path in paths), (name, paths)


def test_all_of_cuda_13_loads(windows):
    newer = on_windows(stand_in_driver(windows.folder / "newer", 13000))
    done = windows("install", "--json", env={"WINEPATH": newer})
    checks = [*done.findings("load"), *done.findings("nvrtc")]
    assert done.json["kind"] == "cu130" and len(checks) > 9
    assert {check["status"] for check in checks} == {"pass"}
    assert list(windows.home.glob("envs/cu130/.gpu-env/gen-*/nvvm/bin/x64/nvvm64_*.dll"))

"""nvcc links a program with the static libraries alone. That needs no GPU."""

import tempfile
from pathlib import Path

from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.cuda.tools.running import run_tool
from gpu_env.model.wording import listed
from gpu_env.vendors.nvidia.static import BUILDS

_USES = {
    "cublas": ("cublasGetProperty", "cublas_static cublasLt_static"),
    "cufft": ("cufftGetProperty", "cufft_static"),
    "cufile": ("cuFileDriverOpen", "cufile_static"),
    "cupti": ("cuptiGetVersion", "cupti_static"),
    "curand": ("curandGetProperty", "curand_static"),
    "cusolver": ("cusolverGetProperty", "cusolver_static"),
    "cusparse": ("cusparseGetProperty", "cusparse_static"),
    "npp": ("nppGetLibVersion", "nppc_static"),
    "nvfatbin": ("nvFatbinVersion", "nvfatbin_static"),
    "nvjitlink": ("nvJitLinkVersion", "nvJitLink_static nvptxcompiler_static"),
    "nvjpeg": ("nvjpegGetProperty", "nvjpeg_static"),
    "nvrtc": ("nvrtcVersion", "nvrtc_static nvrtc-builtins_static nvptxcompiler_static"),
}
"""For each library, one of its functions and what to link for that."""


def check(libraries: PrefixLibraries) -> str:
    names = [name for name in _USES if BUILDS[name] in libraries.installed]
    with tempfile.TemporaryDirectory(prefix="gpu-env-") as folder:
        source = Path(folder, "main.cu")
        source.write_text("int main() {}\n", encoding="utf-8")
        options = [f"-Xlinker=--require-defined={_USES[name][0]}" for name in names]
        options += [f"-l{archive}" for name in names for archive in _USES[name][1].split()]
        output = ["-o", str(Path(folder, "main"))]
        run_tool(
            libraries.prefix, "nvcc", "-arch=sm_80", str(source), *options, "-lculibos", *output
        )
    return f"nvcc linked a program with the static {listed(names or ['runtime'])}; it was not run"

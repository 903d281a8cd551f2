"""Time the whole of `gpu-env smoke` beside PyTorch's first determinant, and watch GPU memory.

Run it on an idle GPU, with a Python that has PyTorch and nvidia-ml-py:

    python benchmarks/smoke.py --env cu130

Cold runs start with empty kernel caches and, as root, an empty page cache. Both programs get
byte code, as after `pip install`: an image that lacks it makes PyTorch several times slower.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pynvml

TORCH = [sys.executable, "-c", "import torch; print(torch.eye(3).cuda().det())"]
CACHES = ("CUDA_CACHE_PATH", "PYTORCH_KERNEL_CACHE_PATH")


def drop_page_cache() -> bool:
    os.sync()
    try:
        Path("/proc/sys/vm/drop_caches").write_text("3")
    except OSError:
        return False
    return True


def seconds(command: list[str], caches: str) -> float:
    environ = os.environ | dict.fromkeys(CACHES, caches)
    start = time.perf_counter()
    subprocess.run(command, env=environ, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def cold_and_warm(command: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as caches:
        drop_page_cache()
        return seconds(command, caches), seconds(command, caches)


def peak_use(command: list[str]) -> tuple[int, int]:
    """The most GPU memory that it adds, and the most processes that hold a context at once."""
    gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
    idle = pynvml.nvmlDeviceGetMemoryInfo(gpu).used
    memory = processes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = max(memory, pynvml.nvmlDeviceGetMemoryInfo(gpu).used - idle)
            processes = max(processes, len(pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)))
            time.sleep(0.002)
    return memory, processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", required=True, help="an environment with all the libraries")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    smoke = [sys.executable, "-P", "-m", "gpu_env", "smoke", "--env", options.env]

    byte_code = tempfile.TemporaryDirectory()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = byte_code.name
    for command in (smoke, TORCH):
        seconds(command, byte_code.name)

    if not drop_page_cache():
        print("The page cache cannot be emptied, so only the kernel caches are cold.")
    rounds = [(cold_and_warm(smoke), cold_and_warm(TORCH)) for _ in range(options.rounds)]
    for column, case in enumerate(("cold", "warm")):
        ours, torch = ([pair[side][column] for pair in rounds] for side in (0, 1))
        ratio = statistics.median(ours) / statistics.median(torch)
        listed = [" ".join(f"{value:.2f}" for value in values) for values in (ours, torch)]
        print(f"{case}: smoke {listed[0]} s; PyTorch {listed[1]} s; ratio of medians {ratio:.2f}")

    # Only now, since an open NVML keeps the driver awake and would flatter both.
    pynvml.nvmlInit()
    memory, processes = peak_use(smoke)
    name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
    print(f"peak GPU memory {memory / 1e6:.0f} MB; most contexts at once {processes}")
    print(f"{name}, driver {pynvml.nvmlSystemGetDriverVersion()}, {os.cpu_count()} cores")


if __name__ == "__main__":
    main()

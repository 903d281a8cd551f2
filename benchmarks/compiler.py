"""A cold install of CUDA 12.6's compiler beside micromamba: `python -m benchmarks.compiler`.

Both fetch from the configured registries into an empty cache, and take turns. micromamba runs
twice: as people call it, and with just the five packages that we pin and no solving for more.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import gpu_env
from benchmarks.rivals import GPU_ENV

RUNS = 5


def commands():
    ours = [*GPU_ENV, "install", "--kind=cu126", "--no-smoke", "--only"]
    plan = gpu_env.resolve("cu126", only=["compiler"])
    same = [f"{wheel.name}={wheel.version}" for wheel in plan.components["compiler"]]
    mamba = ["micromamba", "create", "-qy", "-n", "cuda", "-c", "conda-forge"]
    return {
        "gpu-env, compiler": [*ours, "runtime,compiler"],
        "micromamba, our five packages": [*mamba, "--no-deps", *same],
        "gpu-env, compiler and gcc": [*ours, "runtime,compiler,gcc"],
        "micromamba, cuda-nvcc": [*mamba, "cuda-nvcc=12.6"],
    }


def main():
    seconds, every = defaultdict(list), commands()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        places = ("GPU_ENV_HOME", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS", "XDG_CACHE_HOME")
        env = os.environ | {name: str(home / name) for name in places}
        for _ in range(RUNS):
            for title, command in every.items():
                os.sync()
                began = time.perf_counter()
                subprocess.run(command, env=env, check=True, capture_output=True)
                seconds[title].append(time.perf_counter() - began)
                shutil.rmtree(home)
    for title, runs in seconds.items():
        print(f"{title}: {median(runs):.1f} s ({', '.join(f'{one:.1f}' for one in runs)})")


if __name__ == "__main__":
    main()

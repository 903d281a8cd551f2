"""Advice from the built-in table."""

import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from gpu_env.catalog.kinds import load_catalog
from gpu_env.host.targets import describe
from gpu_env.model.dialects import render
from gpu_env.model.errors import NoFitError
from gpu_env.model.package_change import Interpreter, PackageChange
from gpu_env.model.program import Distribution
from gpu_env.model.request import Sources, Target
from gpu_env.operations.programs.package_planner import PackagePlanner
from gpu_env.programs.packages.table import packages
from gpu_env.resolver.advice import advise, commands, unjudged
from tests.support.wheels import build_wheel

A100, NEW, RTX_5090, GTX_1070 = "535 A100", "580 A100", "580 RTX 5090", "580 GTX 1070"


def lines(advice):
    return [render([step]) for step in commands(advice, ("pip", "install"))]


def hosts(machine):
    driver, _, gpu = machine.partition(" ")
    platform = "linux-aarch64" if gpu.startswith("GB") else "linux-x86_64"
    return describe(Target(driver=driver, gpus=(gpu,), platform=platform, glibc="2.39"))


def parsed(wanted):
    return [Requirement(text) for text in wanted.split()]


def ask(machine, wanted, python=11, **options):
    advice = advise(load_catalog(), hosts(machine), parsed(wanted), python, **options)
    assert all(len(own.reason) < 200 and " it " not in own.reason for own in advice if own.cuda)
    return advice


@pytest.mark.parametrize(
    ("machine", "wanted", "pins"),
    [
        (A100, "torch==2.6.0 torchvision torchaudio", "torchvision==0.21.0 torchaudio==2.6.0"),
        (A100, "torch torchvision==0.21.0", "torch==2.6.0"),
        (A100, "xformers==0.0.29.post3", "xformers==0.0.29.post3 torch==2.6.0"),
        (A100, "torch==2.12.0 torchaudio", "torch==2.12.0+cu126 torchaudio==2.11.0+cu126"),
        (A100, "torch==2.5.1+cu118 torchaudio", "torch==2.5.1+cu118 torchaudio==2.5.1+cu118"),
        (A100, "torch==2.5.1+cu124", "torch==2.5.1+cu124"),
        (A100, "torchvision==0.21.0+cu118", "torch==2.6.0+cu118"),
        (A100, "torch==1.10.1", "torch==1.10.1+cu113"),
        (A100, "torch==1.13.1 onnxruntime-gpu==1.15.1", "torch==1.13.1 onnxruntime-gpu==1.15.1"),
        ("470 RTX 3090", "faster-whisper", "faster-whisper==0.10.1 ctranslate2==3.24.0"),
        (NEW, "cupy-cuda12x==13.6.0", "cupy-cuda12x==13.6.0"),
        (NEW, "cupy==13.6.0", "cupy-cuda13x==13.6.0"),
        (NEW, "jax[cuda12]==0.8.0", "jax[cuda12]==0.8.0"),
        (NEW, "jax[cuda]==0.8.0", "jax[cuda12]==0.8.0"),
        (NEW, "jax[cuda12-local]==0.8.0", "jax[cuda12-local]==0.8.0"),
        (NEW, "jax jaxlib==0.6.2", "jax[cuda12]==0.6.2"),
        (NEW, "flash-attn", "torch==2.13.0"),
        ("580 M40", "tensorflow", "tensorflow[and-cuda]==2.16.2"),
        (RTX_5090, "tensorflow==2.21.0", "tensorflow[and-cuda]==2.21.0"),
        (RTX_5090, "torch==2.12.0+cu130 onnxruntime-gpu==1.23.2", "onnxruntime-gpu==1.23.2"),
        ("570 GB200", "torch", "torch==2.11.0+cu128"),
        ("570 GB200", "torch==2.9.0", "torch==2.9.0+cu128"),
    ],
)
def test_pins(machine, wanted, pins):
    advice = ask(machine, wanted, 9 if "1.10" in wanted else 11)
    assert set(pins.split()) <= {own.requirement for own in advice if own.cuda}


@pytest.mark.parametrize(
    ("machine", "wanted", "cause"),
    [
        ("470 RTX 3090", "faster-whisper==1.2.0", "needs a newer driver than 470"),
        ("535 RTX 4090", "cupy-cuda13x", "needs a newer driver than 535"),
        (RTX_5090, "torch==2.7.1+cu118", "no kernels for RTX 5090"),
        (GTX_1070, "vllm", "no kernels for GTX 1070"),
        (NEW, "torch==2.7.1 torchvision==0.21.0", "needs torch==2.6.0"),
        (NEW, "torchaudio==2.7.1 torchvision==0.21.0", "different builds of torch"),
        (NEW, "cupy-cuda13x paddle", "paddle fits with CUDA 11"),
    ],
)
def test_refusals(machine, wanted, cause):
    with pytest.raises(NoFitError) as caught:
        ask(machine, wanted)
    assert cause in caught.value.cause


@pytest.mark.parametrize(
    ("version", "python", "has_extra"),
    [("2.13.1", 10, False), ("2.14.1", 10, True), ("2.14.1", 11, False), ("2.15.0", 11, False)],
)
def test_tensorflows_extra(version, python, has_extra):
    [advice] = ask(A100, f"tensorflow[and-cuda]=={version}", python)
    assert ("[and-cuda]" in advice.requirement) == has_extra
    assert ("does not install" in advice.reason) != has_extra


@pytest.mark.parametrize("package", packages().values(), ids=packages())
def test_every_row_is_judged(package):
    assert ask(NEW, package.asked_as)[0].cuda


def test_what_the_table_lacks_is_passed_through():
    lacking = "transformers bitsandbytes==0.99.0 flash-attn==2.7.4.post1 r-torch==0.13.0"
    wanted = f"torch==2.12.0 numba onnxruntime==1.20.1 {lacking}"
    assert unjudged(parsed(wanted)) == lacking.split()
    assert lines(ask(A100, wanted)) == [
        "pip install torch==2.12.0+cu126 --index-url https://download.pytorch.org/whl/cu126",
        "pip install numba onnxruntime==1.20.1 transformers bitsandbytes==0.99.0 ninja packaging "
        "psutil setuptools wheel torch==2.12.0+cu126",
        "pip install flash-attn==2.7.4.post1 --no-build-isolation",
    ]


@pytest.mark.parametrize("torch", ["torch==2.99.0+cu139", "torch==2.6.0+cpu"])
def test_a_companion_of_an_unjudged_torch_comes_from_its_index(torch):
    [line] = lines(ask(A100, f"{torch} torchvision"))
    assert line.startswith(f"pip install {torch} torchvision --index-url")
    assert line.endswith(torch.partition("+")[2])


def test_a_machine_that_the_table_does_not_cover():
    assert unjudged(parsed("torch"), describe(Target(gpus=("MI210",)))) == ["torch"]


def test_the_index():
    [mirrored] = ask(GTX_1070, "torch", torch_index="https://mirror.example/whl/")
    assert mirrored.index_url == "https://mirror.example/whl/cu126"
    assert ask(GTX_1070, "torch", torch_index=None)[0].requirement == "torch==2.7.1"
    with pytest.raises(NoFitError, match="own index, which is turned off"):
        ask(RTX_5090, "torch==2.7.1", torch_index=None)


def test_flash_attention_is_built_with_its_torchs_cuda():
    assert "--cuda 12.4 --with compiler" in ask(NEW, "flash-attn torch==2.6.0")[0].reason


def test_compat():
    [advice] = ask(A100, "torch>=2.15")
    assert advice.needs_compat and "--with compat" in advice.reason


def test_the_hint_replaces_a_labelled_build(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    env = {"PATH": f"{tmp_path}/venv/bin", "PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": "/dev/null"}
    old = build_wheel(tmp_path / "old", "torch", "2.9.0+cu130", {"torch/version.py": b""})
    build_wheel(tmp_path / "new", "torch", "2.9.0", {"torch/version.py": b""})
    python = Interpreter(installed={"torch": Distribution("torch", "2.9.0+cu130")})
    planner = PackagePlanner(load_catalog(), Sources(offline=True))
    hint = render(planner(PackageChange("swap", ("torch",), python), hosts(A100))[:2])
    script = f"pip install -q '{old}' && {hint} -q -f '{tmp_path}/new' && pip freeze"
    done = subprocess.run(script, shell=True, env=env, check=True, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "torch==2.9.0"

"""The CUDA for a conda or pixi project."""

from pathlib import Path

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.host.targets import describe
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.project import CondaNeeds
from gpu_env.model.request import Target
from gpu_env.resolver.conda_advice import advise_conda, cuda_range

A100, RTX_5090, GTX_1070 = ("535", "A100"), ("580", "RTX 5090"), ("580", "GTX 1070")
OLD = ["python=3.9", "cudatoolkit=11.6", "pytorch=1.12.1"]


def hosts(*machines):
    return [describe(Target(driver=driver, gpus=(gpu,)))[0] for driver, gpu in machines]


def ask(machine, specs, system_cuda=None):
    needs = CondaNeeds(Path("environment.yml"), tuple(specs), system_cuda)
    return advise_conda(load_catalog(), hosts(machine), needs)


@pytest.mark.parametrize(
    ("machines", "bounds"),
    [
        ([A100], ("11", "13")),
        ([RTX_5090], ("12.8", "14")),
        ([GTX_1070], ("9", "13")),
        ([("470", "K80")], ("9", "12")),
        ([("550", "H100"), GTX_1070], ("11.8", "13")),
    ],
)
def test_the_range(machines, bounds):
    assert cuda_range(load_catalog(), hosts(*machines)) == bounds


def test_no_range():
    with pytest.raises(NoFitError, match="no release of CUDA fits"):
        cuda_range(load_catalog(), hosts(("470", "RTX 5090")))


@pytest.mark.parametrize(
    ("machine", "specs", "advised"),
    [
        (A100, ["numpy"], ["cuda-version>=12,<13"]),
        (RTX_5090, [], ["cuda-version>=12.8,<14"]),
        (A100, OLD, OLD[1:]),
        (A100, ["cudatoolkit=11.3.1=h2bc3f7f_2"], ["cudatoolkit=11.3.1=h2bc3f7f_2"]),
        (A100, ["pytorch::pytorch-cuda=12.1"], ["pytorch::pytorch-cuda=12.1"]),
        (A100, ["pytorch=1.12.1"], ["pytorch=1.12.1", "cuda-version>=11,<12"]),
        (GTX_1070, ["cuda-toolkit>=12.4"], ["cuda-toolkit>=12.4", "cuda-version>=12.4,<13"]),
        (RTX_5090, ["pytorch=1.12.1", "cpuonly"], ["cuda-version>=12.8,<14"]),
    ],
)
def test_specs(machine, specs, advised):
    assert [advice.requirement for advice in ask(machine, specs)] == advised


@pytest.mark.parametrize(
    ("machine", "specs", "culprit", "nearest"),
    [
        (RTX_5090, OLD, "cudatoolkit=11.6", "12.8"),
        (RTX_5090, ["pytorch=2.4"], "pytorch=2.4", "12.8"),
        (RTX_5090, ["pytorch=2.5.1=cuda126_py312*"], "pytorch=2.5.1", "12.8"),
        (A100, ["pytorch=1.12.1=py3.9_cuda10.2_cudnn7.6.5_0"], "pytorch=1.12.1", "11.0"),
        (A100, ["cuda-version=13.0"], "cuda-version=13.0", "12.9"),
        (GTX_1070, ["nvidia/label/cuda-13.0.1::cuda"], "nvidia/label", "12.9"),
    ],
)
def test_a_pin_that_does_not_fit(machine, specs, culprit, nearest):
    with pytest.raises(NoFitError) as caught:
        ask(machine, specs)
    assert caught.value.message.startswith(culprit) and f"CUDA {nearest}" in caught.value.hint


def test_pins_that_disagree():
    with pytest.raises(NoFitError, match="do not agree"):
        ask(A100, ["cudatoolkit=11.8", "pytorch-cuda=12.1"])


def test_a_release_that_is_not_known():
    [advice] = ask(A100, ["cuda-version=19"])
    assert (advice.requirement, advice.cuda) == ("cuda-version=19", None)


def test_pixis_system_requirement():
    assert ask(A100, [], "12")[0].requirement == "cuda-version>=12,<13"
    with pytest.raises(NoFitError, match=r'set it to "12\.2"'):
        ask(A100, [], "12.6")


def test_a_spec_that_conda_does_not_read():
    with pytest.raises(InputError, match="conda does not read"):
        ask(A100, ["cudatoolkit >=>11"])


@pytest.mark.parametrize("pin", ["cudnn=8.9", "cudnn<9", "cudnn=8.9.7.29"])
def test_a_cudnn_that_is_too_old_for_the_gpu(pin):
    assert ask(A100, ["cuda-version=12.8", pin]) and ask(RTX_5090, ["cudnn=9.10.2.21"])
    with pytest.raises(NoFitError, match="needs cuDNN 9 or newer"):
        ask(RTX_5090, ["cuda-version=12.8", pin])

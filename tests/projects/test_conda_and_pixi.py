"""environment.yml and pixi's manifest."""

import pytest

from gpu_env.model.project import GpuExtra


def test_environment_yml(clone):
    text = """
        channels: [pytorch]
        dependencies:
          - python=3.10
          - pytorch::PyTorch=2.1
          - sel(win): pywin32
          - pip
          - pip:
              - --extra-index-url https://h/s
              - -r more.txt
              - einops==0.3  # why
        """
    assert clone.lines({"environment.yml": text, "more.txt": "rich"}) == ["rich", "einops==0.3"]
    project = clone.read()
    assert project.conda.specs == ("python=3.10", "pytorch::pytorch=2.1", "pip")
    assert str(project.python) == "==3.10.*" and project.indexes[0].url == "https://h/s"


@pytest.mark.parametrize(
    ("spec", "cuda"),
    [
        ("cudatoolkit=11.3.1=h2bc3f7f_2", "11.3"),
        ("cuda-version >=12,<13", "12"),
        ("cuda-version >=12.4,<12.5", "12.4"),
        ("cuda-version >=11.8", None),
        ("cuda-version 12.4.*|12.6.*", "12"),
        ("cuda-version >=12.4.1,<=12.4.2", "12.4"),
        ("cuda-toolkit[channel=nvidia/label/cuda-12.1.1]", "12.1"),
        ("pytorch=1.12.1=py3.9_cuda11.6_cudnn8_0", "11.6"),
        ("pytorch=2.4=cuda120_py312h26b3cf7_301", "12.0"),
        ("nvidia/label/cuda-11.8.0::cuda-toolkit", "11.8"),
        ("numpy=1.26=py311h64a7726_0", None),
    ],
)
def test_the_cuda_that_a_spec_fixes(clone, spec, cuda):
    assert clone.read({"environment.yml": f"dependencies:\n- {spec}"}).conda.cuda == cuda


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("- torch>>2", "for conda"),
        ("\t- a", "YAML"),
        ("- pip: [a b]", "'a b'"),
        ("- pip: a", "list"),
    ],
)
def test_a_wrong_line_is_named(clone, line, words):
    message = clone.error({"environment.yml": f"dependencies:\n- python\n{line}"})
    assert "line 3" in message and words in message


PIXI = """
    [workspace]
    platforms = ["osx-arm64", "linux-64"]
    [dependencies]
    python = "3.12.*"
    [target.osx-arm64.dependencies]
    mlx = "*"
    [target.linux-64.pypi-dependencies]
    torch = {version = ">=2.6", index = "https://h/cu126"}
    [feature.cuda]
    system-requirements = {cuda = "12"}
    dependencies = {cuda-version = "12.6.*", cupy = {version = "*", channel = "conda-forge"}}
    pypi-options = {no-build-isolation = ["apex"]}
    [environments]
    gpu = ["cuda"]
    """


def test_pixis_environment_for_the_gpu(clone):
    assert clone.lines({"pixi.toml": PIXI}) == ["torch>=2.6 https://h/cu126"]
    project = clone.read()
    assert project.conda.specs == ("python 3.12.*", "cuda-version 12.6.*", "conda-forge::cupy")
    assert (project.conda.cuda, project.conda.system_cuda) == ("12.6", "12")
    assert project.extras == ("gpu",)
    assert project.uv_options == {"no-build-isolation-package": ["apex"]}
    assert clone.read(extras=["default"]).conda.cuda is None


def test_several_environments_for_the_gpu(clone):
    project = clone.read({"pixi.toml": PIXI + "cu118 = []"})
    assert project.gpu_extras == (GpuExtra("gpu", "12.6"), GpuExtra("cu118", "11.8"))


def test_tool_pixi(clone):
    text = """
        [project]
        name = "demo"
        dependencies = ["rich"]
        [build-system]
        [tool.pixi]
        workspace.platforms = [{platform = "linux-64", cuda = "12.0"}]
        pypi-dependencies.demo = {path = ".", editable = true}
        """
    project = clone.read({"pyproject.toml": text})
    assert clone.lines() == ["rich"] and project.conda.system_cuda == "12.0"
    assert [direct.name for direct in project.direct] == ["demo"]

"""Version bounds, `--cuda` and `--cudnn`, and the files of a project."""

import json
from pathlib import Path

import pytest

import gpu_env
from tests.support.programs import needs_of
from tests.support.venvs import add_package, make_venv

NEW, OLD = gpu_env.Target("580.95.05", ("8.0",)), gpu_env.Target("535.104.05", ("8.0",))


def plan_for(tmp_path, *lines, target=OLD):
    (tmp_path / "requirements.txt").write_text("\n".join(lines))
    return gpu_env.resolve(target=target, for_binary=tmp_path / "requirements.txt")


@pytest.mark.parametrize(
    ("line", "kind", "cudnn"),
    [
        ("tensorflow==2.19.*", "cu121", "9.10.2.21"),
        ("tensorflow[and-cuda]==2.17.1", "cu121", "8.9.7.29"),
        ("jax[cuda12]==0.10.2", "cu121", "9.10.2.21"),
        ("torch==2.0.1", "cu118", "8.9.6.50"),
        ("torch==2.5.1", "cu124", "9.1.0.70"),
        ("torch==2.8.0", "cu128", "9.10.2.21"),
        ("torch==2.9.0", "cu128", "9.10.2.21"),
        ("torch==2.14.1+cu126", "cu126", "9.10.2.21"),
        ("cupy-cuda12x", "cu121", None),
        ("onnxruntime-gpu==1.18.0", "cu118", "8.9.6.50"),
        ("ctranslate2==4.4.0", "cu124", "8.9.7.29"),
        ("ctranslate2==4.5.0", "cu124", "9.1.0.70"),
        ("faster-whisper", "cu128", None),
        ("nvidia-cublas-cu12>=12.6", "cu126", None),
        ("cuda-toolkit[cudart]>=12.4,<12.8", "cu124", None),
        ("nvidia-cuda-runtime-cu12==12.8.90", "cu128", None),
        ("nvidia-cudnn-cu12>=9,<9.3", "cu121", "9.1.0.70"),
    ],
)
def test_a_requirement_decides(tmp_path, line, kind, cudnn):
    plan = plan_for(tmp_path, "numpy", "cupy-cuda11x; sys_platform == 'win32'", line)
    assert (plan.kind, plan.versions.get("cudnn")) == (kind, cudnn)


def test_an_installed_tensorflow_gets_the_cudnn_that_it_declares(tmp_path):
    requires = ['nvidia-cudnn-cu12 ==9.3.0.75 ; extra == "and-cuda"']
    add_package(make_venv(tmp_path / ".venv"), "tensorflow", "2.19.1", requires=requires)
    plan = gpu_env.resolve(target=OLD, for_binary=tmp_path)
    assert plan.versions["cudnn"] == "9.10.2.21"
    assert "tensorflow 2.19.1 requires nvidia-cudnn-cu12==9.3.0.75" in plan.warnings[0]


def test_bounds_that_no_kind_meets(tmp_path):
    with pytest.raises(gpu_env.NoFitError, match=r"requires nvidia-cudnn-cu12>=9.99; the kinds"):
        plan_for(tmp_path, "nvidia-cudnn-cu12>=9.99")


def test_packages_that_need_different_majors_get_builds_that_agree(tmp_path):
    with pytest.raises(gpu_env.NoFitError) as caught:
        plan_for(tmp_path, "cupy-cuda11x==13.6.0", "onnxruntime-gpu==1.23.2", target=NEW)
    assert "cupy-cuda11x 13.6.0" in caught.value.cause and "onnxruntime-gpu" in caught.value.cause
    removal, install = (step.argv[3:] for step in caught.value.steps[:2])
    assert removal[:3] == ("uninstall", "-y", "cupy-cuda11x")
    assert install == ("install", "cupy-cuda12x==13.6.0", "onnxruntime-gpu==1.23.2")


def test_todays_pytorch_on_an_old_driver_is_one_pip_line(tmp_path):
    with pytest.raises(gpu_env.NoFitError) as caught:
        plan_for(tmp_path, "torch==2.14.1")
    line = "pip install torch==2.14.1+cu126 --index-url https://download.pytorch.org/whl/cu126"
    assert caught.value.hint.startswith(f"run `python -m {line}`")


@pytest.mark.parametrize(
    ("options", "kind", "cudnn"),
    [
        ({"cuda": 12}, "cu129", "9.10.2.21"),
        ({"cuda": "12.4"}, "cu124", "9.1.0.70"),
        ({"cuda": "12.4", "cudnn": "9.3"}, "cu124", "9.10.2.21"),
        ({"cuda": "11", "cudnn": 8}, "cu118", "8.9.6.50"),
        ({"cudnn": "9.20"}, "cu130", "9.25.1.1"),
    ],
)
def test_cuda_and_cudnn(options, kind, cudnn):
    plan = gpu_env.resolve(target=NEW, **options)
    assert (plan.kind, plan.versions["cudnn"]) == (kind, cudnn)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--cuda", "twelve"], 2, "such as 12 or 12.4"),
        (["--cudnn", "7"], 2, "such as 8, 9 or 9.3"),
        (["--cuda", "12.3"], 3, "the kinds have CUDA"),
        (["--cuda", "12", "--kind", "cu118"], 3, "--cuda asks for 12"),
    ],
)
def test_wrong_versions(cli, options, code, words):
    assert words in cli("resolve", *options, "--driver", "580", "--arch", "8.0", code=code).err


FILES = {
    "requirements.txt": "# GPU\n-r more/base.in\n-e .\n./wheels/a-1-py3-none-any.whl\n",
    "pyproject.toml": '[project]\ndependencies = ["Torch==2.7.1"]\n[tool.uv.sources]\n'
    'Torch = { index = "t" }\n[[tool.uv.index]]\nname = "t"\n'
    'url = "https://download.pytorch.org/whl/cu118"\n',
    "uv.lock": '[[package]]\nname = "torch"\nversion = "2.7.1+cu118"\n',
    "pylock.toml": '[[packages]]\nname = "torch"\nversion = "2.7.1+cu118"\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_each_file_of_a_project_and_its_folder(tmp_path, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding=encoding, newline="\r\n")
    (tmp_path / "more").mkdir()
    base = "-r ../requirements.txt\n-i https://download.pytorch.org/whl/cu118\n"
    (tmp_path / "more/base.in").write_text(base + "TORCH==2.7.1 \\\n  --hash=sha256:00\n")
    for path in (tmp_path / name, tmp_path):
        assert (needs_of([path]).cuda_major, needs_of([path]).cudnn_major) == (11, 9)


@pytest.mark.parametrize(
    ("text", "words"),
    [("torch===>", "no build"), ("torch 2.7", "line 1"), ("numpy", "no library")],
)
def test_bad_requirements(tmp_path, text, words):
    with pytest.raises(gpu_env.InputError, match=words):
        plan_for(tmp_path, text)


def test_only_the_extras_for_the_major_in_use_bound_it(tmp_path):
    site = make_venv(tmp_path / ".venv")
    requires = ['nvidia-nvjitlink-cu12>=12.3,<13; extra == "cu12"']
    requires += ['nvidia-nvjitlink>=13,<14; extra == "cu13"']
    add_package(site, "numba-cuda", "0.30.4", requires=requires)
    add_package(site, "cuda-bindings", "12.9.1", module="cuda")
    assert gpu_env.resolve(target=OLD, for_binary=tmp_path).kind == "cu124"


PROJECTS = Path(__file__).parents[1] / "data/projects"
CASES = {case["file"]: case["target"] for case in json.loads((PROJECTS / "cases.json").read_text())}
RIGHT = {
    "kind-older-than-torch/requirements.txt": ("12.4", "9", {"torch": "2.5.1"}),
    "old-ort/requirements.txt": ("11.8", "8", {"onnxruntime-gpu": "1.15.1"}),
    "two-majors/requirements.txt": ("12.9", "9", {"torch": "2.12.0", "onnxruntime-gpu": "1.23.2"}),
    "cpu-ort/requirements.txt": ("12.8", "9", {"torch": "2.8.0"}),
    "ort-index/requirements.txt": ("12.1", "8", {"torch": "2.3.1", "onnxruntime-gpu": "1.18.0"}),
    "conda/environment.yml": ("11.8", None, {"pytorch": "1.12.1"}),
    "uv-extras/pyproject.toml": ("12.9", "9", {"torch": "2.9.1"}),
    "uv-markers/pyproject.toml": ("12.8", "9", {"torch": "2.8.0"}),
}


@pytest.mark.parametrize("name", CASES)
def test_projects_that_were_misread(cli, name):
    command = ["resolve", "--driver", CASES[name]["driver"], "--gpu", CASES[name]["gpu"]]
    if name not in RIGHT:
        assert "this form is not read" in cli(*command, "--for-binary", PROJECTS / name, code=2).err
        return
    cuda, cudnn, packages = RIGHT[name]
    for path in (PROJECTS / name, (PROJECTS / name).parent):
        assert f"(CUDA {cuda})" in cli(*command, "--for-binary", path).out
        needs = needs_of([path])
        assert cudnn in (None, str(needs.cudnn_major))
        found = {name: each.version for name, each in needs.swap.interpreter.installed.items()}
        assert packages.items() <= found.items()


def test_condas_old_pytorch_does_not_fit_a_new_gpu(cli):
    target = ["--driver", "580.95", "--gpu", "RTX 5090"]
    assert "11" in cli("resolve", *target, "--for-binary", PROJECTS / "conda", code=3).err


TORCH = "https://download.pytorch.org/whl"


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        ([f"--extra-index-url {TORCH}/cu118", "torch==2.7.1"], "cu118"),
        ([f"--extra-index-url {TORCH}/cu118", "torch==2.8.0"], "cu128"),
        ([f"{TORCH}/cu118/torch-2.7.1%2Bcu118-cp311-cp311-manylinux_2_28_x86_64.whl"], "cu118"),
        (["torch==1.11.0+cu113"], "cu118"),
        (["torch==2.5.9"], "cu121"),
        (
            ["torch==2.0.1; python_version < '3.9'", "torch==2.8.0; python_version >= '3.9'"],
            "cu128",
        ),
        (["torch", "-c pins.txt"], "cu124"),
    ],
)
def test_which_build_a_file_means(tmp_path, lines, kind):
    (tmp_path / "pins.txt").write_text("torch<2.6")
    assert plan_for(tmp_path, *lines).kind == kind


@pytest.mark.parametrize(
    ("line", "words"), [("torch==99.0", "cannot tell which CUDA"), ("torch==2.7.1+cpu", "CPU's")]
)
def test_an_unknown_or_a_cpu_build_is_no_misfit(tmp_path, line, words):
    with pytest.raises(gpu_env.InputError, match=words):
        plan_for(tmp_path, line)


@pytest.mark.parametrize(("requirement", "kind"), [("torch", "cu124"), ("torch==2.8.0", "cu128")])
def test_the_lock_counts_until_it_is_outgrown(tmp_path, requirement, kind):
    (tmp_path / "pyproject.toml").write_text(f'[project]\ndependencies = ["{requirement}"]')
    (tmp_path / "uv.lock").write_text('[[package]]\nname = "torch"\nversion = "2.5.1"')
    assert gpu_env.resolve(target=OLD, for_binary=tmp_path).kind == kind


@pytest.mark.parametrize(
    ("specs", "kind"),
    [
        ("pytorch, pytorch-cuda=12.4", "cu124"),
        ("cuda-version=12.6", "cu126"),
        ("cudatoolkit=11.3", "cu118"),
    ],
)
def test_condas_cuda_decides(tmp_path, specs, kind):
    (tmp_path / "environment.yml").write_text(f"dependencies: [{specs}]")
    assert gpu_env.resolve(target=OLD, for_binary=tmp_path).kind == kind

"""`advise` against an index. Each command that it prints is run, and must give its set."""

import base64
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from poetry.core.factory import Factory

from tests.support.package_index import OLDER_PYTHON, add_large
from tests.support.wheels import noise

A100 = ("--driver", "535.104.05", "--gpu", "A100")
H100 = ("--driver", "580.95", "--gpu", "H100")
GTX_1070 = ("--driver", "580.95", "--gpu", "GTX 1070")
RTX_5090 = ("--driver", "580.95", "--gpu", "RTX 5090")
RTX_4090 = ("--driver", "535.104.05", "--gpu", "RTX 4090")
T4 = ("--driver", "470.256.02", "--gpu", "T4")


@pytest.fixture
def advise(cli, index, follow):
    def run(*arguments, torch=False):
        options = ["--torch-index", index.torch] if torch else []
        answer = cli("advise", *arguments, *options, "--json").json
        for lines in answer["commands"].values():
            assert follow(lines).items() >= answer["resolved"].items()
        assert all(len(row["reason"]) < 200 for row in answer["packages"])
        return answer

    return run


@pytest.mark.parametrize(
    ("words", "target", "wanted"),
    [
        ("trainer torchaudio", A100, {"torch": "2.10.0", "torchaudio": "2.10.0"}),
        ("trainer torchaudio", GTX_1070, {"torch": "2.7.1", "torchaudio": "2.7.1"}),
        ("trainer torchaudio", RTX_5090, {"torch": "2.16.0", "torchaudio": "2.11.1"}),
        ("torch==2.6.0 torchvision torchaudio", H100, {"torchaudio": "2.6.0"}),
        ("torch==2.11.0 torchaudio", H100, {"torchaudio": "2.11.0"}),
        ("torch torchaudio==2.11.0", H100, {"torch": "2.11.0"}),
        ("torch torchvision==0.21.0", A100, {"torch": "2.6.0"}),
        ("torchaudio==2.11.0", H100, {"torch": "2.11.0"}),
        ("torchaudio!=2.11.1", RTX_4090, {"torch": "2.10.0", "torchaudio": "2.10.0"}),
        ("unheard", A100, {"unheard": "4.0"}),
        ("unheard", T4, {"unheard": "2.0"}),
        ("small-kernels", GTX_1070, {"small-kernels": "1.0"}),
        ("torch cupy-cuda12x", H100, {"torch": "2.10.0"}),
        ("torch==2.11.0 unheard==4.0", H100, {"torch": "2.11.0", "unheard": "4.0"}),
        ("cupy", RTX_4090, {"cupy-cuda12x": "14.0.0"}),
        ("jax[cuda12]", H100, {"jax-cuda12-plugin": "0.9.0"}),
        ("jax", GTX_1070, {"jax-cuda12-plugin": "0.9.0", "nvidia-cudnn-cu12": "9.10.2.21"}),
        ("torch numba", A100, {"numba": "0.60.0"}),
    ],
)
def test_the_set_fits(advise, index, words, target, wanted):
    assert advise(*words.split(), *target)["resolved"].items() >= wanted.items()
    assert not any(path.startswith("/whl") for path, _ in index.requests)


@pytest.mark.parametrize(
    ("words", "target", "torch", "vision"),
    [
        ("trainer", GTX_1070, "2.14.1+cu126", "0.29.0+cu126"),
        ("trainer", A100, "2.14.1+cu126", "0.29.0+cu126"),
        ("trainer", T4, "2.7.1+cu118", "0.22.0+cu118"),
        ("trainer", H100, "2.16.0", "0.31.0"),
        ("torch==2.7.1", RTX_5090, "2.7.1+cu128", "0.22.0+cu128"),
        ("torch==2.7.1+cu118", H100, "2.7.1+cu118", "0.22.0+cu118"),
    ],
)
def test_pytorchs_index_is_chosen_by_driver_and_gpu(advise, index, words, target, torch, vision):
    answer = advise(words, "torchvision", *target, torch=True)
    assert (answer["resolved"]["torch"], answer["resolved"]["torchvision"]) == (torch, vision)
    build = torch.partition("+")[2]
    assert answer["packages"][0]["index_url"] == (f"{index.torch}/{build}" if build else None)


def test_the_login_for_pytorchs_index_is_not_printed(cli, index):
    with_login = index.torch.replace("://", "://ada:s3cret@")
    result = cli("advise", "torch", *GTX_1070, "--torch-index", with_login, "--json")
    assert result.json["packages"][0]["index_url"] == f"{index.torch}/cu126"
    assert "s3cret" not in result.out + result.err


def test_an_amd_gpu_gets_the_rocm_build_as_unproven(advise):
    (row,) = advise("torch", "--arch", "gfx1100", torch=True)["packages"]
    assert row["requirement"] == "torch==2.9.0+rocm6.4" and "unproven" in row["reason"]


@pytest.mark.parametrize(
    ("words", "target", "culprit", "nearest"),
    [
        (
            "torch==2.6.0 torchvision==0.21.0 plain==1.0",
            RTX_5090,
            "torch 2.6.0",
            "torch==2.10.0 torchvision==0.25.0",
        ),
        ("torch==2.16.0", GTX_1070, "torch 2.16.0", "torch==2.7.1"),
        ("torchvision==0.21.0", RTX_5090, "torchvision==0.21.0 requires it", "torchvision==0.25.0"),
        ("unheard==9.0", RTX_4090, "unheard 9.0 is built for CUDA 13", "unheard==4.0"),
        ("cupy-cuda13x", RTX_4090, "cupy-cuda13x", "cupy-cuda12x==14.0.0"),
        ("jax[cuda13]==0.9.0", RTX_4090, "CUDA 13", "jax[cuda12]==0.9.0"),
        ("torch==2.6.0 torchaudio==2.11.0", H100, "torchaudio 2.11.0", "torchaudio==2.6.0"),
        ("torch==2.7.1 torchvision==0.21.0", H100, "torch==2.6.0", "torchvision==0.22.0"),
        ("torch==2.7.1+cu118", H100, "2.7.1+cu118", "torch==2.7.1"),
    ],
)
def test_pins_that_cannot_fit_get_the_nearest_set(cli, index, words, target, culprit, nearest):
    result = cli("advise", *words.split(), *target, "--json", code=3)
    assert culprit in result.json["error"]["cause"] and len(result.err.splitlines()) == 3
    assert result.json["error"]["hint"] == f"the nearest set that fits has {nearest}"
    cli("advise", *nearest.split(), *target)


def test_a_freeze_is_told_to_drop_its_pins_of_nvidias_wheels(cli, index, tmp_path):
    (tmp_path / "r.txt").write_text("torch==2.11.0\nnvidia-cuda-runtime==13.0.1\nplain==1.0\n")
    hint = cli("advise", "-r", "r.txt", *RTX_4090, "--json", code=3).json["error"]["hint"]
    assert hint.endswith("has torch==2.10.0 and pins none of NVIDIA's wheels")


def test_compat_is_named_only_where_nothing_else_fits(advise):
    assert "compat" in advise("torch>=2.11", *A100)["packages"][0]["reason"]
    assert "compat" not in advise("torch", *A100)["packages"][0]["reason"]


@pytest.mark.parametrize(
    ("files", "argument", "wanted"),
    [
        (
            {"requirements.txt": "-c c.txt\ntrainer\n", "c.txt": "torch<2.8\nplain<2\n"},
            "-rrequirements.txt",
            {"torch": "2.7.1+cu118", "plain": "1.0"},
        ),
        (
            {
                "requirements.txt": "--extra-index-url https://download.pytorch.org/whl/cu118\ntorch==2.7.1\n"
            },
            ".",
            {"torch": "2.7.1+cu118"},
        ),
        ({"requirements.txt": "torch==2.7.1; python_version < '3'\njax\n"}, ".", {"jax": "0.9.0"}),
        (
            {
                "pyproject.toml": '[project]\nname = "a"\nversion = "0"\ndependencies = ["torch"]\n'
                '[tool.uv.sources]\ntorch = { index = "t" }\n[[tool.uv.index]]\nname = "t"\n'
                'url = "https://download.pytorch.org/whl/cu118"\nexplicit = true\n'
            },
            ".",
            {"torch": "2.7.1+cu118"},
        ),
    ],
)
def test_projects(advise, tmp_path, files, argument, wanted):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    target = H100 if "jax" in wanted else T4
    assert advise(argument, *target, torch=True)["resolved"].items() >= wanted.items()


def test_no_source_is_built_and_its_requirements_count(cli, index, follow, tmp_path):
    answer = cli("advise", "fromsource", "withtorch", *A100, "--json").json
    assert not (tmp_path / "builds.log").exists()
    assert (answer["resolved"]["plain"], answer["resolved"]["torch"]) == ("1.0", "2.10.0")
    assert [line.partition(":")[0] for line in answer["unjudged"]] == ["withtorch"]
    for lines in answer["commands"].values():
        assert follow(lines) == answer["resolved"]


def test_a_folder_to_build_is_listed_as_unjudged(cli, index, tmp_path):
    (tmp_path / "setup.py").write_text("raise SystemExit('it was run')")
    (tmp_path / "requirements.txt").write_text("torch\n-e .\n")
    assert "only a build would tell" in cli("advise", ".", *A100).out


def test_older_pins_get_an_older_python(cli, index):
    assert cli("advise", "aged", *A100, "--json").json["python"] == f"3.{OLDER_PYTHON}"
    own = f"3.{sys.version_info.minor}"
    assert f"Python {own}" in cli("advise", "aged", "--python", own, *A100, code=3).err


@pytest.mark.parametrize("states_hashes", [True, False])
def test_a_large_wheel_is_not_downloaded(cli, index, more, states_hashes):
    index.states_hashes = states_hashes
    add_large(more, linkage={"needs": ["libcublas.so.13"]})
    assert "large 1.0 is built for CUDA 13" in cli("advise", "large", *RTX_4090, code=3).err
    assert index.sent < 3_000_000


def test_a_wheel_that_cannot_be_read_is_unjudged_and_not_refused(cli, index, more):
    index.ranges = False
    more.add(
        "whole", "1.0", files={"whole/w": noise(33_000_000)}, linkage={"needs": ["libcublas.so.13"]}
    )
    (line,) = cli("advise", "whole", *RTX_4090, "--json").json["unjudged"]
    assert line == "whole: its server sends only whole files"


def test_pips_own_mirror_and_login_are_used_and_never_shown(cli, index, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//ada:s3cret@"))
    index.authorization = "Basic " + base64.b64encode(b"ada:s3cret").decode()
    good, bad = cli("advise", "trainer", *A100), cli("advise", "torch==9", *A100, code=3)
    assert "torch==2.10.0" in good.out and "s3cret" not in good.out + good.err + bad.err


def test_where_no_index_answers_the_table_does(cli, index):
    closed = "http://127.0.0.1:9"
    result = cli("advise", "torch", *A100, "--index-url", f"{closed}/simple", "--json")
    assert "from the built-in table" in result.err and result.json["resolved"] == {}
    result = cli("advise", "torch", *A100, "--torch-index", closed, "--json")
    assert "only the default index" in result.err and result.json["resolved"]["torch"] == "2.10.0"


def test_a_proxy_that_forbids_pytorchs_index_is_not_taken_for_a_missing_build(cli, index):
    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        env = {"https_proxy": f"http://127.0.0.1:{proxy.server_port}", "no_proxy": ""}
        behind = ("--torch-index", "https://127.0.0.1:9")
        result = cli("advise", "torch", *A100, *behind, "--json", env=env)
        proxy.shutdown()
    assert "only the default index" in result.err and result.json["resolved"]["torch"] == "2.10.0"


def test_a_projects_own_server_that_does_not_answer_spoils_nothing_else(cli, index, tmp_path):
    closed = "http://127.0.0.1:9"
    (tmp_path / "requirements.txt").write_text(
        f"-f {closed}/links\ntorch\n{closed}/a-1-py3-none-any.whl\n"
    )
    answer = cli("advise", ".", *A100, "--json").json
    assert answer["resolved"]["torch"] == "2.10.0" and len(answer["unjudged"]) == 2
    assert f"{closed}/links" in answer["commands"]["pip"][0]


def test_plain_cupy_gets_its_wheel_and_a_plain_jax_that_cannot_is_named(
    cli, advise, more, tmp_path
):
    (tmp_path / "r.txt").write_text("cupy>=5\n")
    assert advise("-r", "r.txt", *RTX_4090)["resolved"] == {"cupy-cuda12x": "14.0.0"}
    for name, version in [("jax", "0.4.20"), ("jaxlib", "0.4.20"), ("jaxlib", "0.4.38")]:
        more.add(name, version)
    (tmp_path / "r.txt").write_text("jax==0.4.20\njaxlib\n")
    result = cli("advise", "-r", "r.txt", *A100, "--json")
    assert (
        "jax 0.4.20 will use no GPU" in result.err and result.json["resolved"]["jaxlib"] == "0.4.20"
    )


def test_pips_packages_in_a_conda_file_are_judged(cli, index, tmp_path):
    (tmp_path / "environment.yml").write_text("dependencies: [python, {pip: [torch==2.6.0]}]")
    assert "torch==2.10.0" in cli("advise", ".", *RTX_5090, code=3).err


def test_a_lock_that_is_too_old_moves_to_the_nearest_release(cli, index, tmp_path):
    rows = '[[package]]\nname = "torch"\nversion = "2.6.0"\n[metadata]\nlock-version = "2.0"\n'
    (tmp_path / "poetry.lock").write_text(rows)
    assert "torch 2.6.0 becomes 2.10.0" in cli("advise", ".", *RTX_5090).err


def test_the_nearest_set_leaves_no_major_that_it_need_not(cli, index, more):
    for version in ("1.0", "1.5", "2.0"):
        more.add("models", version, ["torch<2.8" if version == "1.0" else "torch"])
    assert "models==1.5" in cli("advise", "models==1.0", "torch==2.6.0", *RTX_5090, code=3).err


def test_a_build_for_cuda_10_serves_only_the_gpus_of_its_day(cli, index, more):
    more.add("torch", "1.6.0", files={"torch/version.py": b"cuda = '10.2'"}, linkage={"soname": ""})
    cli("advise", "torch==1.6.0", *GTX_1070)
    error = cli("advise", "torch==1.6.0", *A100, "--json", code=3).json["error"]
    assert "CUDA 10.2, which has no code for A100" in error["cause"]
    assert error["hint"].endswith("torch==2.6.0")


def test_an_old_jax_does_not_fit_blackwell(cli, index, more):
    more.add("jax", "0.4.26", ["jax-cuda12-plugin==0.4.26; extra == 'cuda12'"])
    more.add("jax-cuda12-plugin", "0.4.26", linkage={"soname": ""})
    cli("advise", "jax[cuda12]==0.4.26", *A100)
    assert "jax[cuda12]==0.9.0" in cli("advise", "jax[cuda12]==0.4.26", *RTX_5090, code=3).err


def test_a_build_for_the_cpu_is_not_judged_by_its_extras(cli, index, more):
    requires = ["nvidia-cublas-cu12; extra == 'cuda'"]
    more.add("tensorflow-cpu", "2.16.1", requires, linkage={"soname": ""})
    assert cli("advise", "tensorflow-cpu", *A100, "--json").json["packages"] == []


def test_settings_to_commit_give_the_same_set(cli, index, follow, tmp_path):
    def settings(form):
        return cli("advise", "torch", *GTX_1070, "--torch-index", index.torch, "--as", form).out

    (tmp_path / "c.txt").write_text(settings("constraints"))
    for tool in ("pip", "uv pip"):
        assert follow([f"{tool} install trainer -c c.txt"])["torch"] == "2.14.1+cu126"

    head = '[project]\nname = "a"\nversion = "0"\nrequires-python = ">=3.11"\n'
    (tmp_path / "pyproject.toml").write_text(f'{head}dependencies = ["torch"]\n{settings("uv")}')
    subprocess.run(
        [sys.executable, "-m", "uv", "lock", "-p", sys.executable], cwd=tmp_path, check=True
    )
    locked = tomllib.loads((tmp_path / "uv.lock").read_text())["package"]
    assert [row["version"] for row in locked if row["name"] == "torch"] == ["2.14.1+cu126"]

    (tmp_path / "pyproject.toml").write_text(head + settings("poetry"))
    (torch,) = Factory().create_poetry(tmp_path).package.requires
    assert (str(torch.constraint), torch.source_name) == ("2.14.1+cu126", "pytorch-cu126")

    assert yaml.safe_load(settings("conda"))["dependencies"][0].endswith(",<13")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["troch"], "did you mean torch"),
        ([], "nothing to advise on"),
        (["-r", "absent.txt"], "absent.txt"),
        (["torch =="], "not a valid requirement"),
        (["torch", "--python", "two"], "--python two"),
        (["torch", "--torch-index", "nowhere"], "neither a valid"),
    ],
)
def test_bad_input(cli, index, arguments, words):
    assert words in cli("advise", *arguments, *A100, code=2).err


@pytest.mark.parametrize("form", ["uv", "poetry", "constraints"])
def test_condas_pins_are_not_written_for_pip(cli, tmp_path, form):
    (tmp_path / "environment.yml").write_text("dependencies: [cudatoolkit=11.8]\n")
    assert "--as conda" in cli("advise", tmp_path, *A100, "--as", form, code=2).err
    assert "cuda-version" in cli("advise", tmp_path, *A100, "--as", "conda").out


def test_a_pytorch_that_conda_keeps_on_the_cpu_is_named(cli, tmp_path):
    (tmp_path / "environment.yml").write_text("dependencies: [pytorch=2.1.0, cpuonly]\n")
    assert "cpuonly keeps it on the CPU" in cli("advise", tmp_path, *A100).out


def test_a_name_that_is_a_projects_folder_too_is_not_guessed(cli, index, tmp_path):
    (tmp_path / "trainer").mkdir()
    assert "trainer" in cli("advise", "trainer", *A100, "--json", cwd=tmp_path).json["resolved"]
    (tmp_path / "trainer/requirements.txt").write_text("torch\n")
    assert "./trainer" in cli("advise", "trainer", *A100, cwd=tmp_path, code=2).err
    for word, is_taken in (("./trainer", False), ("trainer>=0", True)):
        resolved = cli("advise", word, *A100, "--json", cwd=tmp_path).json["resolved"]
        assert "torch" in resolved and ("trainer" in resolved) == is_taken

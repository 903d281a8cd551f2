"""`--for FILE`: every form, as people really save it."""

import json
from pathlib import Path

import pytest

from gpu_env.host.targets import describe
from gpu_env.model.errors import InputError
from gpu_env.model.request import Target

SAMPLES = Path(__file__).parents[1] / "data" / "hosts"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


A100, RTX_5090 = sample("smi-535-a100.txt"), sample("smi-610-new-banner.txt")
BOTH = [("535.104.05", ["8.0"]), ("610.43.02", ["12.0"])]


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path = tmp_path / "saved.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return describe(Target(files=(path,), **flags))

    return read


def brief(hosts):
    return [(host.driver, [gpu.arch for gpu in host.gpus]) for host in hosts]


def test_every_sample_has_an_expectation():
    assert {path.name for path in SAMPLES.iterdir()} == {*EXPECTED, "expected.json"}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_command_reads_every_sample(cli, name):
    found = cli("detect", "--for", SAMPLES / name, "--json").json
    archs = [gpu["arch"] for gpu in found["gpus"]]
    assert {"driver": found["driver"], "cuda": found["cuda"], "archs": archs} == EXPECTED[name]


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


SAVED_AS = {
    "crlf-and-bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "lower-case": str.lower,
    "upper-case": str.upper,
    "prompts": lambda text: (
        f"$ nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv\n{text}[me@n1 ~]$ "
    ),
    "in-a-ticket": lambda text: f"Hi, my Tesla K80 job fails, see:\n```\n{text}```\nThanks, all\n",
    "indented": each_line("    {}".format),
    "quoted-in-mail": each_line("> {}".format),
    "labelled": each_line("gpu01: {}".format),
    "coloured": each_line("\x1b[0;32m{}\x1b[0m".format),
    "double-spaced": each_line("{}\n".format),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "collapsed-spaces": each_line(lambda line: " ".join(line.split())),
    "twice": lambda text: f"{text}\n{text}",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_form_reads_like_the_clean_file(read, form):
    for name, expected in EXPECTED.items():
        (host,) = read(SAVED_AS[form](sample(name)))
        archs = list(dict.fromkeys(gpu.arch for gpu in host.gpus))
        assert {"driver": host.driver, "cuda": host.cuda, "archs": archs} == expected, name


@pytest.mark.parametrize(
    ("text", "driver", "archs"),
    [
        ("$ cat /sys/module/nvidia/version\n550.120\n", "550.120", []),
        ("535.104.05\n", "535.104.05", []),
        ("driver_version\n470.82.01\n470.82.01\n", "470.82.01", []),
        ("index, compute_cap, driver_version\n0, 8.6, 551.61\n", "551.61", ["8.6"]),
        ("name;driver_version;compute_cap\nNew GPU;580.95.05;9\n", "580.95.05", ["9.0"]),
        ("name;driver_version;compute_cap\nNew GPU;580.95.05;8,9\n", "580.95.05", ["8.9"]),
        ("name, driver_version\nTesla T4 (R&amp;D), 550.54.15\n", "550.54.15", ["7.5"]),
        ('"Name"\t"Driver Version"\n"Tesla T4"\t"550.54.15"\n', "550.54.15", ["7.5"]),
        ("name, driver_version, compute_cap\nTesla T4, 470.82.01, [N/A]\n", "470.82.01", ["7.5"]),
        ("name\nNVIDIA A40\nNVIDIA Novel 9\n", None, ["8.6", None]),
        ("0, A100-SXM4-40GB, 400.00, 450.80.02, 40536\n", "450.80.02", ["8.0"]),
        ("Tesla T4, 550.54.15\nGraphics Device, 550.54.15\n", "550.54.15", ["7.5", None]),
        (
            "GPU 0: NVIDIA A30 (UUID: GPU-1)\n  MIG 1g.6gb  Device 0: (UUID: MIG-2)\n550.54.15\n",
            "550.54.15",
            ["8.0"],
        ),
        (
            "Driver Version : 550.54.15\nProduct Name : NVIDIA New\nProduct Architecture : Hopper\n"
            "Product Name : NVIDIA Newer\nProduct Architecture : Ampere\n",
            "550.54.15",
            ["9.0", None],
        ),
        (
            A100 + "| MIG devices: |\n|  0    1   0   0  |   13MiB / 20096MiB | 42  0 |  3   0 |\n",
            "535.104.05",
            ["8.0"],
        ),
        (A100.replace("NVIDIA A100-SXM4-40GB", "ERR!"), "535.104.05", [None]),
    ],
)
def test_other_forms(read, text, driver, archs):
    assert brief(read(text)) == [(driver, archs)]


@pytest.mark.parametrize(("field", "cuda"), [("12.6", "12.6"), ("ERR!", "12.2"), ("N/A", "12.2")])
def test_what_the_driver_says_of_cuda_beats_the_table(read, field, cuda):
    assert read(A100.replace("12.2", field))[0].cuda == cuda


@pytest.mark.parametrize(
    "text",
    [
        "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  35.3.1  Release Build\n",
        "| NVIDIA-SMI 540.4.0   Driver Version: 540.4.0   CUDA Version: 12.6 |\n",
        "| NVIDIA-SMI 540.2.0   Driver Version: N/A   CUDA Version: 12.2 |\n"
        "|   0  Orin (nvgpu)                  N/A  | N/A              N/A |   N/A |\n",
    ],
)
def test_a_jetson_is_named_and_gets_no_cuda_from_the_table(read, text):
    (host,) = read(text)
    assert "Jetson" in host.unsupported
    assert host.cuda is None or f"CUDA Version: {host.cuda}" in text


@pytest.mark.parametrize(
    ("text", "platform"),
    [
        (sample("proc-open.txt").replace("x86_64", "aarch64"), "linux-aarch64"),
        ("NVIDIA GH200 480GB, 550.54.15\n", "linux-aarch64"),
        (A100.replace("Persistence-M", "TCC/WDDM").replace(" On ", "TCC"), "windows-x86_64"),
    ],
)
def test_a_report_that_shows_its_platform(read, text, platform):
    (host,) = read(text)
    assert host.platform == platform and "platform" not in host.assumed


def interleaved(first, second):
    pairs = zip(first.splitlines()[2:], second.splitlines(), strict=False)
    return "".join(f"{line}\n{other}\n" for line, other in pairs)


@pytest.mark.parametrize(
    "text",
    [
        A100 + RTX_5090,
        interleaved(each_line(" 0: {}".format)(A100), each_line(" 1: {}".format)(RTX_5090)),
        "NVIDIA A100, 535.104.05, 8.0\nNVIDIA GeForce RTX 5090, 610.43.02, 12.0\n",
        "n1: NVIDIA A100, 535.104.05\nn2: NVIDIA GeForce RTX 5090, 610.43.02\n",
        "Driver Version : 535.104.05\nProduct Name : NVIDIA A100\n"
        "Driver Version : 610.43.02\nProduct Name : NVIDIA GeForce RTX 5090\n",
        '{"driver": "535.104.05", "gpus": [{"name": "A", "arch": "8.0"}]}\n' + RTX_5090,
    ],
)
def test_several_machines_in_one_file_stay_apart(read, text):
    hosts = read(text)
    assert brief(hosts) == BOTH
    assert len({host.label for host in hosts}) == 2


def test_two_reports_of_one_machine_are_joined(read):
    proc = sample("proc-proprietary.txt").replace("515.65.01", "535.104.05")
    assert brief(read(proc + A100)) == BOTH[:1]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (A100 + "n2: NVIDIA-SMI has failed because it couldn't communicate\n", "n2: NVIDIA-SMI"),
        (sample("smi-q-525.txt").replace(": 1\n", ": 4\n"), "only 1 of its 4 GPUs"),
    ],
)
def test_what_a_file_leaves_out_is_said(read, text, warning):
    assert warning in read(text)[0].warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("epoch,loss\n1,512.25\nloss,498.75\nTime: 123.45\n", "no NVIDIA driver or GPU"),
        ("dear admin, it is broken\n", "no NVIDIA driver or GPU"),
        (bytes(range(256)) * 20, "no NVIDIA driver or GPU"),
        ("Failed to initialize NVML: Driver/library version mismatch\n", "version mismatch"),
        ("bash: nvidia-smi: command not found\n", "not found"),
        (interleaved(A100, RTX_5090).replace("|=", "").replace("+-", ""), "mixed"),
        ("Driver Version: 5x5\n", "'5x5' is not a driver version"),
        ("name, driver_version\nTesla T4, 12.2\n", "'12.2' is not a driver version"),
        ("Tesla T4, 551.61, 350.31\n", "cannot be told apart"),
        ('{"driver": "535.104.05", "gpus": [', "cut short"),
        ('{"a":' * 100_000, "broken"),
        ('{"kind": "cu118"}', "key `driver` is missing"),
        ('{"driver": 535.1, "gpus": []}', "`driver` must be text"),
        ('{"driver": null, "gpus": [{"arch": "new"}]}', "`gpus[0].arch` is wrong"),
        ('{"format": 2, "driver": "535.104.05", "gpus": []}', "`format` is 2"),
        ('{"format": 2, "nodes": []}', "`format` is 2"),
        ('{"error": {"message": "wrong usage"}}', "command that failed"),
        ('{"nodes": [{"name": "n1", "host": null}]}', "none of its nodes"),
        ("x\n" * 200_000, "100,000 lines"),
        ("name, driver_version, compute_cap\nNVIDIA L4, 550.14", "header's columns"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_refused(read, content, cause):
    with pytest.raises(InputError, match=r"saved\.txt") as refusal:
        read(content)
    assert cause in refusal.value.cause


def test_an_endless_file_is_refused():
    with pytest.raises(InputError, match="larger than 64"):
        describe(Target(files=(Path("/dev/zero"),)))


def test_a_power_state_is_not_the_name_of_a_gpu(read):
    (described,) = read("450.80.02, P4, A100-SXM4-40GB\n")
    assert [gpu.arch for gpu in described.gpus] == ["8.0"]

"""The table of messages, and public reports on the hosts that they came from."""

import json
import re
from pathlib import Path

import pytest

from gpu_env.doctor.diagnoses import checks, message_fixes
from gpu_env.doctor.logs import read_log
from gpu_env.doctor.messages import signs, table
from gpu_env.doctor.messages.patterns import anchors
from gpu_env.vendors.nvidia.toolkit_files import holders
from tests.doctor.test_logs import judge
from tests.support.reports import cases, findings_for, verdict

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("row", table.rows(), ids=lambda row: row.sample[:50])
def test_each_sample_gives_its_row(row):
    log = read_log(f"epoch 1\n{row.sample}\ndone\n")
    assert min(map(len, anchors(row.pattern))) >= 3
    if not row.meaning.causes:
        assert log.harmless and not (log.messages or log.missing)
        return
    assert row.meaning in [message.meaning for message in log.messages]
    finding = judge(row.sample)[0]
    assert finding.id in {table.causes()[name].id for name in row.meaning.causes}
    assert finding.fix and len(finding.summary) + len(finding.fix) < 520


@pytest.mark.parametrize("row", table.rows("libraries"), ids=lambda row: row.sample)
def test_each_name_gives_its_row(row):
    message = read_log(f"Could not load library {row.sample}. Error 126").messages[0]
    assert message.meaning == row.meaning and judge(f"Cannot load {row.sample}")[0].fix


@pytest.mark.parametrize("row", table.rows("files"), ids=lambda row: row.sample[:50])
def test_each_missing_file_names_its_component(row):
    assert min(map(len, anchors(row.pattern))) >= 3
    (path,) = read_log(f"[1/9] Building\n{row.sample}\n").absent
    finding = judge(row.sample)[0]
    asked = re.search(r"--with (\S+)", finding.fix)[1].split(",")
    assert finding.id == "toolkit-missing" and len(asked) <= 2
    assert set(asked) & set(holders(path).values())


@pytest.mark.parametrize(
    "line",
    [
        "fatal error: cuda/my_kernels.h: No such file or directory",
        "fatal error: cuda_utils.h: No such file or directory",
        "/usr/bin/ld: cannot find -lcuda_helpers",
        "bash: ninja: command not found",
        "Package glib-2.0 was not found in the pkg-config search path.",
    ],
)
def test_a_file_that_no_component_holds_names_none(line):
    log = read_log(line)
    assert not (log.absent or log.messages)


def test_every_cause_is_used_whole_and_documented():
    rows = (*table.rows(), *table.rows("libraries"), *table.rows("files"))
    assert {name for row in rows for name in row.meaning.causes} == set(table.causes())
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    for cause in table.causes().values():
        assert f"`{cause.id}`" in manual and (cause.fix or cause.steps or cause.remedy)
        assert not cause.check or callable(getattr(checks, cause.check))
        assert not cause.remedy or callable(getattr(message_fixes, cause.remedy))


@pytest.mark.parametrize("row", signs.rows(), ids=lambda row: row.sample[:50])
def test_each_sample_gives_its_sign(row):
    origin = read_log(row.sample).origin
    assert origin.shows(row.sign.tag) or row.sign.fact in origin.facts or origin.accepted


def test_every_cure_names_what_exists():
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    for cure in table.cures():
        assert set(cure.causes) <= set(table.causes())
        assert all(f"`{id}`" in manual for id in (*cure.ids, *cure.not_ours))
        for step in cure.fix:
            assert "remedy" not in step or callable(getattr(message_fixes, step["remedy"]))


@pytest.mark.parametrize("case", cases("known.jsonl"), ids=lambda case: case["name"])
def test_a_public_report(case, tmp_path):
    findings = findings_for(case, tmp_path)
    assert verdict(case, findings) == "right", json.dumps(findings, indent=1)


def test_a_message_that_is_wrapped_or_boxed():
    text = "│ The detected CUDA version (12.2)  │\r\n│ mismatches the version that was used to\n"
    [message] = read_log(f"{text}   compile PyTorch (11.8). │").messages
    assert message.values == {"have": "12.2", "need": "11.8"}


def test_a_gap_is_not_quoted():
    [message] = read_log("clGetPlatformIDs(token=hunter2) gave -1001").messages
    assert message.text == "clGetPlatformIDs ... -1001"


def test_noise_hides_no_error_on_the_next_line():
    text = "NCCL INFO libnccl-net.so: cannot open shared object file\nCUDA out of memory"
    assert [finding.id for finding in judge(text)] == ["gpu-busy"]


def test_a_vague_message_yields_to_a_telling_one():
    text = "CUDA is not available\nCUBLAS_STATUS_NOT_INITIALIZED\nno kernel image is available"
    assert [finding.id for finding in judge(text)] == ["gpu-unsupported"]


@pytest.mark.parametrize(
    ("gpu", "libs", "id"),
    [
        (("GeForce GTX 1080", "6.1"), ["libcudnn.so.9.14.0"], "gpu-unsupported"),
        (("GeForce GTX 1080", "6.1"), ["libcudnn.so.9.10.2"], "data-invalid"),
        (("GeForce RTX 3090", "8.6"), ["libcudnn.so.9.14.0"], "data-invalid"),
        (("GeForce RTX 3090", "8.6"), ["libcudnn.so.7.6.5"], "gpu-unsupported"),
    ],
)
def test_the_host_chooses_the_cause(tmp_path, gpu, libs, id):
    host = {"driver": "580.95.05", "cuda": "13.0", "gpu": gpu[0], "arch": gpu[1], "libs": libs}
    finding = findings_for({"log": "CUDNN_STATUS_EXECUTION_FAILED", "host": host}, tmp_path)[0]
    assert finding["id"] == id
    assert ("not confirmed here" in finding["summary"]) == (id == "data-invalid")


def test_a_driver_that_fails_here_explains_a_program_that_saw_no_gpu(tmp_path):
    host = {"driver": "535.104.05", "cuda": "12.2", "gpu": "A100", "arch": "8.0", "cuinit": 802}
    findings = findings_for({"log": "torch.cuda.is_available() is False", "host": host}, tmp_path)
    assert [finding["id"] for finding in findings] == ["driver-not-ready"]
    assert "fabric manager" in findings[0]["summary"]


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("libnvrtc-builtins.so.11.1", "nothing here can mend this", "11.1"),
        ("libnvrtc-builtins.so.11.7", "gpu-env install --kind cu117", ""),
        ("libcudart.so.10.2", "nothing here can mend this", ""),
        ("libcublas.so.13", "gpu-env install --kind cu13", "--with compat"),
    ],
)
def test_a_fix_holds_the_missing_file(cli, driver_535, name, start, words):
    log = f"{name}: cannot open shared object file"
    result = cli("doctor", "--json", "--log", "-", input=log, env=driver_535, code=1)
    fix = result.json["findings"][0]["fix"]
    assert fix.startswith(start) and words in fix


@pytest.mark.parametrize(
    ("line", "options"),
    [
        (
            "Installed CUDA version 12.2 does not match the version torch was compiled with 11.8",
            "cu118 --with compiler ",
        ),
        ("unsupported GNU version!", "cu121 --with compiler,gcc "),
        ("fatal error: nccl.h: No such file or directory", "cu121 --with compiler,nccl "),
        ("CUDA driver version is insufficient", "--only compat "),
    ],
)
def test_a_fix_that_installs_resolves_for_the_host(cli, line, options):
    [finding] = judge(line)
    assert options in finding.fix
    words = re.fullmatch("gpu-env install (.*) --name .*", finding.fix)[1].split()
    cli("resolve", *words, "--driver", "535.104.05", "--arch", "8.0", "--glibc", "2.28")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Could NOT find CUDNN (missing: CUDNN_LIBRARY_PATH)\n[100%] Built target app", "warn"),
        ("CUDA out of memory. Retrying.\n100 epochs completed in 1.2 hours.", "warn"),
        ("CUDA out of memory.\nJob finished with exit code 1", "fail"),
        ("Cannot dlopen some GPU libraries\nTraining completed", "fail"),
        ("tests/test_a.py::test_message[CUDA out of memory] PASSED", "skip"),
    ],
)
def test_a_job_that_recovers_is_no_failure_unless_it_lost_the_gpu(text, status):
    assert [finding.status for finding in judge(text)] == [status]

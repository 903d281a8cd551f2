"""What `smoke` says where nothing can compute. A stand-in driver only ever refuses."""

import os
from xml.etree import ElementTree

import pytest

from gpu_env.checks.cuda.obstacles import obstacle_in
from gpu_env.checks.cuda.registry import OPTIONAL
from gpu_env.checks.cuda.replies import DriverMissing
from gpu_env.checks.cuda.run import BACKEND
from gpu_env.checks.cuda.tools import OF_TOOLS
from gpu_env.checks.junit import to_junit
from gpu_env.checks.smoke import exit_code
from gpu_env.model.finding import Finding
from gpu_env.model.host import Gpu, Host
from gpu_env.system.child import Outcome
from tests.support.driver import no_real_driver, stand_in_driver

TWO_GPUS = (("NVIDIA A100", "8.0"), ("Tesla T4", "7.5"))
OPENS = """
int cuDevicePrimaryCtxRetain(void **context, int device) {{ {} }}
int cuCtxSetCurrent(void *context) {{ return 0; }}
int cuMemGetInfo_v2(size_t *free, size_t *total) {{ *free = {}; return 0; }}
"""


@pytest.fixture(autouse=True)
def default_environment(home, small_prefix, monkeypatch):
    monkeypatch.setenv("GPU_ENV", str(small_prefix))


@pytest.fixture
def smoke(cli, tmp_path):
    """The findings other than `load`, under a stand-in driver."""

    def run(*options, code, env=None, **driver):
        variables = stand_in_driver(tmp_path / "driver", **driver) | (env or {})
        result = cli("smoke", "--only=curand", "--json", *options, code=code, env=variables)
        return result.json.get("findings") or result.json["error"]

    return run


def statuses(findings):
    return [(finding["id"], finding["status"]) for finding in findings]


@no_real_driver
def test_without_a_gpu_checks_skip_and_say_how_to_run_them(cli, small_prefix, tmp_path):
    result = cli("smoke", "--json", "--junit", "reports/smoke.xml", code=5)
    assert dict(statuses(result.json["findings"])) == {
        **dict.fromkeys(set(BACKEND.check_ids) - {*OPTIONAL, *OF_TOOLS}, "skip"),
        "load": "pass",
    }
    assert {"run": ["gpu-env", "smoke", "--env", str(small_prefix)]} in result.findings("curand")[
        0
    ]["steps"]
    assert "has no cudnn or cublas" in result.findings("mnist")[0]["summary"]
    suite = ElementTree.parse(tmp_path / "reports/smoke.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("skipped"), suite.get("failures")) == ("10", "9", "0")


@pytest.mark.parametrize(
    ("driver", "id"),
    [
        ({"status": 803}, "driver-mismatch"),
        ({"status": 804}, "driver-mismatch"),
        ({"status": 802}, "driver-not-ready"),
        ({"status": 999}, "driver-not-ready"),
        ({"status": 12345}, "driver-not-ready"),
        ({"crash": True}, "driver-not-ready"),
        ({"hang": True, "env": {"GPU_ENV_DRIVER_TIMEOUT": "0.3"}}, "driver-not-ready"),
        pytest.param({"library": False}, "driver-missing", marks=no_real_driver),
    ],
)
def test_a_gpu_with_a_broken_driver_fails(smoke, driver, id):
    findings = smoke(code=1, **driver)
    assert statuses(findings) == [(id, "fail"), ("curand", "skip")]
    assert findings[0]["fix"]


@no_real_driver
def test_a_stub_on_a_login_node_is_named_but_is_no_failure(smoke, tmp_path):
    findings = smoke(code=5, status=34)
    assert statuses(findings) == [("driver-stub", "warn"), ("curand", "skip")]
    assert findings[0]["library"].startswith(f"{tmp_path}/driver/")


def test_a_stub_that_hides_a_gpu_fails(smoke, tmp_path):
    smi = stand_in_driver(tmp_path / "smi", library=False)
    assert statuses(smoke(code=1, status=34, smi=False, env=smi))[0] == ("driver-stub", "fail")


@pytest.mark.parametrize(("given", "status"), [(False, "warn"), (True, "fail")])
def test_a_container_without_the_driver_fails_only_if_it_was_given_a_gpu(
    monkeypatch, tmp_path, given, status
):
    exists = os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda p: given if p == "/dev/nvidiactl" else exists(p))
    monkeypatch.setenv("PATH", str(tmp_path))
    seen_in_proc = Host("535.104.05", "12.2", (Gpu("A100", None),), "linux-x86_64", "2.28")
    outcome = Outcome((DriverMissing("libcuda.so.1: cannot open"),), None, False, "")
    finding = obstacle_in(outcome, seen_in_proc).finding
    assert (finding.id, finding.status) == ("driver-missing", status)
    assert "--gpus all" in finding.fix


def test_a_hidden_gpu_names_the_variable(smoke):
    findings = smoke(code=5, env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert statuses(findings) == [("gpu-hidden", "warn"), ("curand", "skip")]
    assert "CUDA_VISIBLE_DEVICES='-1'" in findings[0]["summary"]


@pytest.mark.parametrize(("status", "free"), [(46, 0), (2, 0), (0, 1000)])
def test_each_busy_or_full_gpu_is_named_and_is_no_broken_install(smoke, status, free):
    findings = smoke(code=5, gpus=TWO_GPUS, more_source=OPENS.format(f"return {status};", free))
    assert statuses(findings) == [("gpu-busy", "warn"), ("curand", "skip")] * 2
    assert [f["device"] for f in findings[::2]] == ["NVIDIA A100 (GPU 0)", "Tesla T4 (GPU 1)"]


@pytest.mark.parametrize(
    ("status", "mode", "id", "words"),
    [
        (101, 3, "gpu-busy", "no further process"),
        (999, 2, "gpu-busy", "Prohibited"),
        (46, 2, "gpu-busy", "Prohibited"),
        (999, 3, "driver-not-ready", "999"),
        (101, 0, "gpu-hidden", "101"),
    ],
)
def test_the_compute_mode_explains_an_old_drivers_refusal(smoke, status, mode, id, words):
    source = OPENS.format(f"return {status};", 0)
    cause = smoke(code=5 if id == "gpu-busy" else 1, compute_mode=mode, more_source=source)[0]
    assert cause["id"] == id
    assert words in cause["summary"]


def test_a_gpu_that_shares_the_hosts_memory_is_not_full_of_page_cache(smoke):
    findings = smoke(code=1, integrated=True, more_source=OPENS.format("return 0;", 1000))
    assert statuses(findings) == [("curand", "fail")]  # It was tried, on a driver that cannot.


def test_one_broken_gpu_hides_no_other(smoke):
    source = OPENS.format("if (device == 0) abort(); return 46;", 0)
    findings = smoke(code=1, gpus=TWO_GPUS, more_source=source)
    assert statuses(findings[::2]) == [("driver-not-ready", "fail"), ("gpu-busy", "warn")]


@pytest.mark.parametrize("device", ["1", "t4"])
def test_device_chooses_by_number_or_name(smoke, device):
    source = OPENS.format("if (device == 0) abort(); return 46;", 0)
    findings = smoke("--device", device, code=5, gpus=TWO_GPUS, more_source=source)
    assert {finding["device"] for finding in findings} == {"Tesla T4 (GPU 1)"}


@pytest.mark.parametrize("device", ["2", "H100", "-1"])
def test_an_unknown_device_lists_those_there_are(smoke, device):
    error = smoke("--device", device, code=2, gpus=TWO_GPUS)
    assert "0 (NVIDIA A100) and 1 (Tesla T4)" in error["cause"]


@pytest.mark.parametrize(
    ("driver", "id"),
    [
        ({"driver": "418.39", "cuda": "10.1"}, "driver-too-old"),
        ({"gpus": [("NVIDIA B200", "10.0")]}, "gpu-unsupported"),
    ],
)
def test_a_failure_on_a_host_that_the_kind_does_not_fit_leads_with_that(smoke, driver, id):
    findings = smoke(code=1, more_source=OPENS.format("return 0;", "1L << 33"), **driver)
    assert statuses(findings) == [(id, "fail"), ("curand", "fail")]
    assert "gpu-env install" in findings[1]["fix"]


def test_bad_data_is_refused_before_any_gpu_call(smoke, tmp_path):
    touch = f'__attribute__((constructor)) void touch(void) {{ fopen("{tmp_path}/used", "w"); }}'
    (tmp_path / "train-image-idx3-ubyte").touch()
    (finding,) = smoke("--data", tmp_path, code=1, more_source=touch)
    assert (finding["id"], finding["status"]) == ("data-invalid", "fail")
    assert "did you mean train-image-idx3-ubyte?" in finding["summary"]
    assert not (tmp_path / "used").exists()


def test_wrong_usage(cli, tmp_path):
    assert "did you mean --only cublas?" in cli("smoke", "--only=cubals", code=2).err
    assert "not a regular file" in cli("smoke", "--junit", tmp_path, code=2).err


@pytest.mark.parametrize(
    ("results", "cpu_ok", "code"),
    [
        ([("pass", "gpu"), ("skip", None)], False, 0),
        ([("pass", "gpu"), ("fail", None)], True, 1),
        ([("pass", None), ("skip", "gpu")], True, 5),
        ([("pass", "cpu")], False, 5),
        ([("pass", "cpu")], True, 0),
    ],
)
def test_exit_codes(results, cpu_ok, code):
    findings = [Finding("x", status, "", device="d", device_type=type) for status, type in results]
    assert exit_code(findings, cpu_ok=cpu_ok) == code


def test_junit_survives_what_a_library_prints():
    failure = Finding("cufft", "fail", 'said <&"\x1b\udcff', "mend it", device="T4 (GPU 0)")
    case = ElementTree.fromstring(to_junit("cu118", [failure]).encode()).find("*/testcase")
    assert case.attrib == {"classname": "cu118.T4 (GPU 0)", "name": "cufft"}
    assert case.find("failure").get("message") == 'said <&"\ufffd\ufffd'

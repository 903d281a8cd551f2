"""Judging a GPU's readings, and what `smoke` tells an admin's tools. Nothing here is measured."""

import shlex
import socket
import subprocess
from dataclasses import replace

import pytest
import requests

from gpu_env.checks import health
from gpu_env.checks.health import judge
from gpu_env.checks.health.readings import Began, Measured, UnderLoad
from gpu_env.checks.health.status import Status
from gpu_env.fleet.outliers import with_slow_nodes
from gpu_env.fleet.records import Node
from tests.support.driver import no_real_driver, stand_in_driver
from tests.support.environments import make_environment
from tests.support.manual import code_block
from tests.support.needs import require
from tests.support.programs import library
from tests.support.site import wait_until

H100 = Status(
    bus_bits=5120, top_memory_mhz=2619, cores=16896, top_mhz=1980, mhz=1980, clock_events=0,
    power_limit_mw=700_000, usual_power_limit_mw=700_000, generation=5, lanes=16, most_lanes=16,
    replays=2, corrected=0, uncorrected=0, remapped_rows=0, processes=0,
)  # fmt: skip
RATES = (2956e9, 51.8e12, 44e9)
HALF = tuple(rate / 2 for rate in RATES)


def judged(status=H100, rates=RATES, loaded=None):
    readings = [status]
    for id, rate in zip(health.SPEEDS, rates, strict=True):
        readings += [UnderLoad(id, loaded or status), Measured(id, rate)]
    readings += [Measured(health.MEMORY, 80e9), status]
    return judge.findings(health.OF_EACH_GPU, readings, None)


def not_passed(findings):
    return {found.id: found.status for found in findings if found.status != "pass"}


def test_the_limits_come_from_the_gpus_own_figures():
    limits = (H100.memory_limit, H100.product_limit, H100.link_limit)
    assert limits == pytest.approx((3352e9, 66.9e12, 63e9), rel=1e-3)
    assert not_passed(judged()) == {}
    assert not_passed(judged(rates=HALF)) == dict.fromkeys(health.SPEEDS, "fail")


@pytest.mark.parametrize(
    ("before", "loaded"),
    [
        ({"is_partitioned": True}, {}),
        ({"busy_percent": 60}, {}),
        ({"has_screen": True}, {}),
        ({"processes": None}, {}),
        ({}, {"processes": 2}),
    ],
)
def test_a_gpu_that_is_not_ours_alone_is_never_faulty_for_being_slow(before, loaded):
    findings = judged(replace(H100, **before), HALF, replace(H100, mhz=900, **loaded))
    assert not_passed(findings) == dict.fromkeys(health.SPEEDS, "skip") | {health.THROTTLE: "warn"}


@pytest.mark.parametrize(
    ("change", "id", "status"),
    [
        ({"uncorrected": 1}, health.ECC, "fail"),
        ({"uncorrected": None}, health.ECC, "skip"),
        ({"is_remap_pending": True}, health.ROWS, "fail"),
        ({"has_remap_failed": True}, health.ROWS, "fail"),
        ({"clock_events": 0x88}, health.THROTTLE, "fail"),
        ({"clock_events": 0x20}, health.THROTTLE, "warn"),
        ({"mhz": 990, "clock_events": 0x2}, health.THROTTLE, "fail"),
        ({"power_limit_mw": 500_000}, health.THROTTLE, "warn"),
        ({"generation_now": 4}, health.PCIE, "warn"),
        ({"lanes": 8}, health.PCIE, "fail"),
        ({"cores": None}, health.PRODUCT, "skip"),
    ],
)
def test_each_sign_has_its_finding(change, id, status):
    assert not_passed(judged(replace(H100, **change))) == {id: status}


def test_a_small_card_is_judged_at_the_clock_that_its_usual_power_allows():
    capped, rates = replace(H100, mhz=990, clock_events=0x4), (RATES[0], HALF[1], RATES[2])
    assert not_passed(judged(capped, rates)) == {}
    lowered = replace(capped, power_limit_mw=300_000)
    assert not_passed(judged(lowered, rates)).keys() == {health.PRODUCT, health.THROTTLE}


def test_a_gpu_that_nvml_has_lost_fails_and_is_not_judged():
    findings = judged(replace(H100, is_lost=True))
    assert not_passed(findings) == {health.COUNT: "fail"} | dict.fromkeys(
        health.OF_EACH_GPU, "skip"
    )


def test_a_hang_fails_the_check_that_was_running():
    readings = [H100, Began(health.BANDWIDTH)]
    findings = judge.findings(health.SPEEDS, readings, "gave no answer in 40 s")
    assert [found.status for found in findings] == ["fail", "skip", "skip"]


def test_fleet_names_only_the_node_that_is_slower_than_its_own_model():
    def node(name, share, model="H100", **status):
        findings = judged(replace(H100, **status), [rate * share for rate in RATES])
        return Node(name, None, tuple(replace(f, device=f"{model} (GPU 0)") for f in findings))

    nodes = [node("a", 1), node("b", 0.98), node("slow", 0.8)]
    nodes += [node("busy", 0.8, busy_percent=90), node("other", 0.8, "H100 PCIe")]
    slow = [(n.name, f) for n in with_slow_nodes(nodes) for f in n.findings if f.id == "node-slow"]
    assert [name for name, _ in slow] == ["slow", "slow"]
    assert "2,364.8 GB/s, and theirs at 2,896.9 GB/s" in slow[0][1].summary


NVML = r"""
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) { return index ? LOST : 0; }
int nvmlDeviceGetHandleByPciBusId_v2(char *address, void **handle) { return 0; }
int nvmlDeviceGetTotalEccErrors(void *gpu, int type, int counter, long long *count) {
    *count = type ? 3 : 40;
    return 0;
}
int nvmlDeviceGetCurrPcieLinkWidth(void *gpu, unsigned *lanes) { *lanes = 4; return 0; }
int nvmlDeviceGetMaxPcieLinkWidth(void *gpu, unsigned *lanes) { *lanes = 16; return 0; }
int nvmlDeviceGetRemappedRows(void *gpu) { return 3; }
"""
ADDRESS = 'int cuDeviceGetPCIBusId(char *to, int size, int gpu) { strcpy(to, "x"); return 0; }'


@pytest.fixture
def faulty(tmp_path):
    """The variables of a node whose NVML reports faults, and whose GPU takes no work."""

    def make(lost=0):
        make_environment(tmp_path)
        env = stand_in_driver(tmp_path / "driver", more_source=ADDRESS)
        library(tmp_path / "driver/libnvidia-ml.so.1", source=NVML.replace("LOST", str(lost)))
        return env

    return make


@no_real_driver
def test_what_nvml_reports_is_read_even_where_the_gpu_takes_no_work(cli, faulty):
    env, only = faulty(lost=15), ("--only", ",".join(health.IDS))
    result = cli("smoke", *only, "--json", env=env, code=1).json
    statuses = {found["id"]: found["status"] for found in result["findings"]}
    failed = dict.fromkeys([health.COUNT, health.ECC, health.PCIE], "fail")
    assert statuses == dict.fromkeys(health.IDS, "skip") | failed
    line = "gpu-env: gpu-count: the driver has lost GPU 1 (and 2 more)"
    assert result["reason"] == line
    assert cli("smoke", *only, "--reason", env=env, code=1).out == f"{line}\n"


@no_real_driver
def test_with_no_gpu_health_is_skipped_and_gives_no_reason(cli, tmp_path):
    make_environment(tmp_path)
    findings = cli("smoke", "--health", "--json", code=5).json["findings"]
    assert {f["status"] for f in findings if f["id"] in health.IDS} == {"skip"}
    assert cli("smoke", "--health", "--reason", code=5).out == ""
    assert "offers 0 GPUs" in cli("smoke", "--expect-gpus", 1, "--reason", code=1).out


@no_real_driver
def test_a_driver_that_hangs_or_fits_nothing_still_gives_a_reason(cli, tmp_path):
    make_environment(tmp_path, cuda="13.0")
    counted = ("smoke", "--env", "auto", "--expect-gpus", 8, "--reason")
    assert "offers 1 GPU" in cli(*counted, env=stand_in_driver(tmp_path / "535"), code=1).out
    env = stand_in_driver(tmp_path / "hung", hang=True) | {"GPU_ENV_DRIVER_TIMEOUT": "0.5"}
    reason = cli("smoke", "--only", health.ECC, "--reason", env=env, code=1).out
    assert "driver-not-ready: the driver gave no answer" in reason


@no_real_driver
@pytest.mark.index
def test_node_exporter_serves_what_the_manuals_recipe_writes(cli, faulty, tmp_path):
    require("apt-get", "dpkg")
    if subprocess.run(["apt-get", "download", "prometheus-node-exporter"], cwd=tmp_path).returncode:
        pytest.skip("cannot download node_exporter; `apt-get update` may help")
    subprocess.run(["dpkg", "-x", *tmp_path.glob("*.deb"), tmp_path / "root"], check=True)
    recipe = code_block("health.md", "--prometheus").replace("/var/lib", str(tmp_path))
    cli(*shlex.split(recipe)[1:], env=faulty(), code=1)

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        tmp_path / "root/usr/bin/prometheus-node-exporter",
        *("--collector.disable-defaults", "--collector.textfile"),
        f"--collector.textfile.directory={tmp_path}/prometheus/node-exporter",
        f"--web.listen-address={address}",
    ]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log) as exporter:
        try:
            wait_until(lambda: "TLS is disabled" in (tmp_path / "log").read_text())
            with requests.Session() as session:
                session.trust_env = False
                lines = session.get(f"http://{address}/metrics", timeout=60).text.splitlines()
        finally:
            exporter.kill()
    gpu = 'device="NVIDIA A100-SXM4-40GB (GPU 0)",env="small"'
    assert "node_textfile_scrape_error 0" in lines
    assert f'gpu_env_check_status{{check="health-ecc",{gpu},status="fail"}} 1' in lines
    assert f"gpu_env_health_ecc_uncorrected_errors{{{gpu}}} 3" in lines
    assert 'gpu_env_smoke_exit_code{env="small"} 1' in lines

"""A receipt claims what was shown and no more, and stops claiming it when anything changes."""

import json
import shutil
from dataclasses import replace

import pytest

from gpu_env.checks import receipts
from gpu_env.checks.receipts import proof_state
from gpu_env.model.finding import Finding
from gpu_env.model.host import Gpu, Host
from gpu_env.prefix.record import load

A100, T4 = Gpu("A100", "8.0"), Gpu("T4", "7.5")
NODE = Host("535.104.05", "12.2", (A100,), "linux-x86_64", "2.28")
LOGIN = replace(NODE, driver=None, cuda=None, gpus=())


def on(device, type="gpu", library=None, **statuses):
    return [Finding(id, s, "", None, library, device, type) for id, s in statuses.items()]


PASSED = on("A100 (GPU 0)", cublas="pass", cufft="pass")
NO_GPU = [Finding("load", "pass", ""), Finding("cublas", "skip", "")]


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def environment(small_prefix, tmp_path):
    return load(shutil.copytree(small_prefix, tmp_path / "prefix", symlinks=True))


def record(environment, findings, host=NODE, *, only=False, device=False):
    receipts.record(environment, host, findings, all_checks=not only, all_devices=not device)
    return ": ".join(proof_state(environment, host))


def of_family(environment, family):
    return replace(environment, plan=replace(environment.plan, family=family))


def test_a_receipt_holds_the_conditions_and_the_results(environment, home):
    assert proof_state(environment, NODE)[0] == "unproven"
    assert record(environment, PASSED).startswith("proven: computed on A100 (GPU 0) on 20")
    (path,) = home.glob("receipts/*/*.json")
    stored, library = json.loads(path.read_text()), "lib/libcurand.so.10"
    assert stored["host"] == path.stem
    assert (stored["conditions"]["driver"], stored["conditions"]["gpus"]) == (NODE.driver, ["A100"])
    assert stored["conditions"]["libraries"] == {library: environment.files[library].sha256}
    assert [finding["id"] for finding in stored["findings"]] == ["cublas", "cufft"]

    receipts.forget(environment.prefix)
    assert proof_state(environment, NODE)[0] == "unproven"


@pytest.mark.parametrize(
    ("now", "words"),
    [
        (replace(NODE, driver="550.54.15"), "the driver has changed from 535.104.05 to 550.54.15"),
        (replace(NODE, gpus=(T4,)), "the GPU has changed from A100 to T4"),
    ],
)
def test_another_driver_or_gpu_makes_it_stale(environment, now, words):
    record(environment, PASSED)
    state, reason = proof_state(environment, now)
    assert (state, reason.startswith(words)) == ("stale", True)
    assert record(environment, PASSED[:1], now, only=True).startswith("unproven")


def test_a_changed_file_makes_it_stale_even_after_another_pass(environment):
    record(environment, PASSED)
    (environment.prefix / "include/curand.h").unlink()
    assert "include/curand.h has changed" in proof_state(environment, NODE)[1]
    assert record(environment, PASSED).startswith("stale")


def test_other_libraries_under_the_same_name_make_it_stale(environment):
    record(environment, PASSED)
    files = {path: replace(file, sha256="0" * 64) for path, file in environment.files.items()}
    assert proof_state(replace(environment, files=files), NODE)[0] == "stale"


def test_another_opencl_driver_makes_it_stale(environment, tmp_path):
    environment, library = of_family(environment, "opencl"), tmp_path / "libamdocl64.so"
    library.write_text("old")
    assert record(environment, on("gfx90a", library=str(library), x="pass")).startswith("proven")
    library.write_text("newer")
    assert proof_state(environment, NODE)[0] == "stale"


def test_a_partial_run_proves_nothing_and_hides_no_failure(environment):
    assert record(environment, PASSED[:1], only=True).startswith("unproven: only cublas ran")
    record(environment, on("A100 (GPU 0)", cublas="pass", cufft="fail"))
    assert record(environment, PASSED[:1], only=True).startswith("failed: cufft on A100 (GPU 0)")
    assert record(environment, PASSED[1:], only=True).startswith("proven")
    assert record(environment, on("A100 (GPU 0)", cublas="fail"), only=True).startswith("failed")


def test_a_run_on_one_gpu_says_that_it_was_one(environment):
    host = replace(NODE, gpus=(A100, T4))
    assert record(environment, PASSED, host, device=True).endswith("not shown on 1 other GPU")


def test_a_busy_or_hidden_gpu_neither_proves_nor_undoes_anything(environment):
    half_busy = on("A100 (GPU 0)", cublas="pass", cufft="skip")
    assert record(environment, NO_GPU).startswith("unproven")
    assert record(environment, half_busy).startswith("unproven")
    record(environment, PASSED)
    assert record(environment, half_busy).startswith("proven")
    assert record(environment, NO_GPU).startswith("proven")
    record(environment, on("A100 (GPU 0)", cublas="pass", cufft="fail"))
    assert record(environment, half_busy).startswith("failed")


@pytest.mark.parametrize(("family", "state"), [("cpu", "proven"), ("opencl", "unproven")])
def test_a_cpu_is_never_proof_of_a_gpu(environment, family, state):
    said = record(of_family(environment, family), on("pthread", "cpu", x="pass"))
    assert said.startswith(f"{state}: computed on the CPU pthread")
    assert said.endswith("proves nothing about a GPU")


def test_nodes_that_share_a_home_keep_their_own_receipts(environment, monkeypatch):
    failed = on("A100 (GPU 0)", cublas="fail")
    for name, findings in {"gpu1": PASSED, "gpu2": PASSED, "../gpu3": failed}.items():
        monkeypatch.setenv("SLURMD_NODENAME", name)
        record(environment, findings)
    monkeypatch.setenv("SLURMD_NODENAME", "gpu1")
    assert proof_state(environment, NODE)[0] == "proven"
    monkeypatch.delenv("SLURMD_NODENAME")
    said = record(environment, NO_GPU, LOGIN)
    assert said.startswith("unproven")
    assert said.endswith("proven on 2 other nodes; failed on ../gpu3")


def test_an_unwritable_home_falls_back_and_never_fails(environment, home, state):
    before = sorted(environment.prefix.rglob("*"))
    home.touch()
    state.touch()
    assert record(environment, PASSED).startswith("unproven")
    state.unlink()
    assert record(environment, PASSED).startswith("proven")
    assert sorted(environment.prefix.rglob("*")) == before


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "damaged"), ("[]", "damaged"), ("[" * 9999, "damaged"), ('{"format": 2}', "newer")],
    ids=["empty", "list", "deep", "newer"],
)
def test_a_receipt_that_cannot_be_read_proves_nothing(environment, home, text, words):
    record(environment, PASSED)
    next(home.glob("receipts/*/*.json")).write_text(text)
    state, reason = proof_state(environment, NODE)
    assert (state, words in reason) == ("unproven", True)
    assert record(environment, PASSED).startswith("proven")

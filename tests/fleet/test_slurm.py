"""`fleet` against a real Slurm, whose two nodes have different stand-in drivers."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.cli import PROGRAM, Result
from tests.support.driver import stand_in_driver
from tests.support.environments import make_environment
from tests.support.slurm import running_slurm

V100, H100 = ("Tesla V100-SXM2-32GB", "7.0"), ("NVIDIA H100 80GB HBM3", "9.0")


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    hung = stand_in_driver(folder / "hung", hang=True)
    return {
        "n1": stand_in_driver(folder / "n1", gpus=[V100] * 2),
        "n2": stand_in_driver(folder / "n2", driver="580.95.05", cuda="13.0", gpus=[H100] * 8),
        "hung": {**hung, "GPU_ENV_DRIVER_TIMEOUT": "600"},
    }


@pytest.fixture(scope="module")
def cluster():
    with running_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster, drivers):
    cluster.wait_until_idle()
    for node in ("n1", "n2"):
        cluster.set_environment(node, drivers[node])
    return cluster


def fleet(slurm, *arguments, code=0, **options):
    command = slurm.gpu_env("fleet", *arguments)
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
    assert not any(job.startswith("gpu-env") for job in slurm.jobs())
    return Result(done.returncode, done.stdout, done.stderr)


def rows(result):
    return {
        node["name"]: (
            node["host"] and node["host"]["driver"],
            [(finding["id"], finding["status"]) for finding in node["findings"]],
        )
        for node in result.json["nodes"]
    }


N1, N2 = ("535.104.05", []), ("580.95.05", [])


def test_each_node_reports_its_own_driver_and_for_accepts_the_json(slurm, cli, tmp_path):
    result = fleet(slurm, "--json", cwd=tmp_path)
    assert rows(result) == {"n1": N1, "n2": N2}
    assert [len(node["host"]["gpus"]) for node in result.json["nodes"]] == [2, 8]
    assert [group["kind"] for group in result.json["groups"]] == ["cu121", "cu130"]
    assert [(i["kind"], i["nodes"]) for i in result.json["cover"]] == [("cu121", ["n1", "n2"])]
    assert not list(tmp_path.iterdir())
    assert cli("resolve", "--for", "-", "--json", input=result.out).json["kind"] == "cu121"


def test_the_table(slurm):
    assert fleet(slurm).out.splitlines() == [
        "NODES  DRIVER      CUDA  GPUS                             KIND",
        "n1     535.104.05  12.2  2 x Tesla V100-SXM2-32GB (7.0)   cu121",
        "n2     580.95.05   13.0  8 x NVIDIA H100 80GB HBM3 (9.0)  cu130",
        "",
        "The fewest kinds that cover them:",
        "  cu121 (linux-x86_64) for n[1-2]",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--partition", "second", "--gres", "gpu:1"], {"n2": N2}),
        (["--nodelist", "n[1-2]", "--", "-x", "n2"], {"n1": N1}),
        (["-N1", "--comment", "a; b"], {"n1": N1}),
        (["--", "--constraint=new"], {"n1": (None, [("node-unavailable", "skip")]), "n2": N2}),
    ],
)
def test_choosing_nodes(slurm, arguments, expected):
    assert rows(fleet(slurm, "--json", *arguments)) == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--gres", "fpga:1"], "Invalid generic resource"),
        (["--", "--no-such-option"], "unrecognized option"),
        (["--partition", "absent"], "none in absent"),
        (["--nodelist", "n[1-3]"], "no node n3"),
        (["--nodelist", "n1; true"], "not a list of nodes"),
    ],
)
def test_wrong_options_are_one_error(slurm, arguments, words):
    assert words in fleet(slurm, *arguments, code=2).err


def test_inside_a_job_it_visits_the_jobs_nodes(slurm):
    found = json.loads(slurm.run("salloc", "--nodelist=n2", *slurm.gpu_env("fleet", "--json")))
    assert [(node["name"], node["host"]["driver"]) for node in found["nodes"]] == [("n2", N2[0])]


@pytest.mark.parametrize(
    ("job", "arguments", "expected"),
    [
        ("srun --nodelist=n1", "", {"n1": N1}),
        ("srun --nodelist=n1", "-w n[1-2]", {"n1": N1, "n2": N2}),
        ("salloc -N2 --gpus=2", "", {"n1": N1, "n2": N2}),
        ("env SLURM_JOB_ID=999999 SLURM_JOB_NODELIST=n1", "-N1", {"n1": N1}),
        ("salloc -N2 -n2 --gpus-per-task=1", "--gres=gpu:1", {"n1": N1, "n2": N2}),
        ("srun --nodelist=n1", "-p second --gres=gpu:1", {"n2": N2}),
        ("salloc --nodelist=n1", "-p main", {"n1": N1, "n2": N2}),
    ],
)
def test_from_inside_a_job(slurm, job, arguments, expected):
    out = slurm.run(*job.split(), *PROGRAM, "fleet", "--json", *arguments.split())
    assert rows(Result(0, out, "")) == expected


def test_another_partition_is_tried_where_the_first_refuses(slurm):
    slurm.run("scontrol", "update", "PartitionName=main", "MinNodes=2")
    try:
        found = rows(fleet(slurm, "--json", code=1))
    finally:
        slurm.run("scontrol", "update", "PartitionName=main", "MinNodes=0")
    assert found == {"n1": (None, [("node-failed", "fail")]), "n2": N2}


def test_a_reserved_node_is_skipped_unless_the_reservation_is_named(slurm):
    reservation = ["ReservationName=r", "StartTime=now", "Duration=10", "Nodes=n1", "Users=root"]
    skipped = {"n1": (None, [("node-unavailable", "skip")]), "n2": N2}
    slurm.run("scontrol", "create", "reservation", *reservation)
    try:
        assert rows(fleet(slurm, "--json")) == skipped  # sinfo lags by some seconds.
        slurm.wait_until(lambda: "reserved" in slurm.run("sinfo", "--format=%T"))
        assert rows(fleet(slurm, "--json")) == skipped
        assert rows(fleet(slurm, "--json", "-w", "n1", "--reservation=r")) == {"n1": N1}
        slurm.wait_until(lambda: not slurm.jobs("running,completing"))
    finally:
        slurm.run("scontrol", "delete", "ReservationName=r")


def test_smoke_runs_on_each_node_and_a_path_stays_text(slurm, tmp_path):
    folder = tmp_path / "it's `a` b"
    folder.mkdir()
    prefix = make_environment(folder, "small")
    slurm.set_environment("n2", stand_in_driver(tmp_path / "broken", status=803))
    found = rows(fleet(slurm, "--json", "--env", prefix, code=1))
    assert ("driver-mismatch", "fail") in found["n2"][1]
    assert ("driver-mismatch", "fail") not in found["n1"][1]
    assert all("load" in dict(findings) for _, findings in found.values())
    short, long = (fleet(slurm, "--env", prefix, *more, code=1).out for more in ([], ["-v"]))
    assert "fail  driver-mismatch" in short and "fail  driver-mismatch" in long
    assert 0 < short.count("\nskip  ") < long.count("\nskip  ")


def test_a_failing_node_is_a_row(slurm):
    slurm.set_environment("n2", {"PYTHONIOENCODING": "no-such-codec"})
    result = fleet(slurm, "--json", code=1)
    assert rows(result) == {"n1": N1, "n2": (None, [("node-failed", "fail")])}
    assert "no-such-codec" in result.json["nodes"][1]["findings"][0]["summary"]


def test_a_job_that_sees_none_of_its_nodes_gpus_says_so(slurm, tmp_path):
    slurm.set_environment("n2", stand_in_driver(tmp_path, gpus=[]))
    (node,) = fleet(slurm, "--json", "--nodelist=n2").json["nodes"]
    assert "--gres" in node["findings"][-1]["fix"]


def test_a_hung_node_is_a_row(slurm, drivers):
    slurm.set_environment("n1", drivers["hung"])
    result = fleet(slurm, "--json", "--timeout=8", code=1)
    assert rows(result) == {"n1": (None, [("node-timeout", "fail")]), "n2": N2}


@contextmanager
def occupied(slurm, node):
    options = ("--parsable", f"--nodelist={node}", "--output=/dev/null", "--job-name=theirs")
    job = slurm.run("sbatch", *options, "--wrap=sleep 600").strip()
    try:
        slurm.wait_until(lambda: slurm.jobs("running"))
        yield
    finally:
        slurm.run("scancel", job)


def test_a_busy_node_is_skipped_and_its_job_left_alone(slurm):
    with occupied(slurm, "n1"):
        result = fleet(slurm, "--json", "--", "--immediate=2")
        assert rows(result) == {"n1": (None, [("node-busy", "skip")]), "n2": N2}
        assert slurm.jobs() == ["theirs"]


def interrupt(slurm, number, once_a_job_is):
    process = subprocess.Popen(
        slurm.gpu_env("fleet"),
        # A shell that starts pytest in the background leaves SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    slurm.wait_until(lambda: slurm.jobs(once_a_job_is))
    process.send_signal(number)
    assert process.wait(20) == 130


def test_ctrl_c_cancels_running_jobs(slurm, drivers):
    for node in ("n1", "n2"):
        slurm.set_environment(node, drivers["hung"])
    interrupt(slurm, signal.SIGINT, "running")
    assert not slurm.jobs()


def test_kill_cancels_a_queued_job(slurm):
    with occupied(slurm, "n1"):
        interrupt(slurm, signal.SIGTERM, "pending")
        assert slurm.jobs() == ["theirs"]


def test_a_node_that_comes_free_in_time_is_visited(slurm):
    with occupied(slurm, "n1"):
        process = subprocess.Popen(slurm.gpu_env("fleet", "--json"), stdout=subprocess.PIPE)
        slurm.wait_until(lambda: slurm.jobs("pending"))
    assert rows(Result(0, process.communicate()[0], "")) == {"n1": N1, "n2": N2}


def test_a_node_that_is_down_is_a_row_before_and_after_slurm_knows(drivers):
    with running_slurm() as slurm:
        slurm.set_environment("n1", drivers["n1"])
        slurm.signal_node("n2", "KILL")
        found = rows(fleet(slurm, "--json", code=1))
        assert found == {"n1": N1, "n2": (None, [("node-failed", "fail")])}

        slurm.run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=bad | fan")
        found = rows(fleet(slurm, "--json", code=1))
        assert found == {"n1": N1, "n2": (None, [("node-down", "fail")])}
        assert "(bad | fan)" in fleet(slurm, code=1).out

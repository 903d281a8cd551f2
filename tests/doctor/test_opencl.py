"""Each OpenCL fault that `doctor` names, built from real files, and the fix that it prints."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from gpu_env.doctor.diagnoses.opencl import diagnose
from gpu_env.doctor.opencl_evidence import gather
from tests.support.cli import PROGRAM
from tests.support.opencl import CRASH, HANG, LIST_DEVICES, stand_in, write_icds
from tests.support.programs import library
from tests.support.wheels import shared_library

pytestmark = pytest.mark.usefixtures("vendors")

OPEN_A_FILE = 'open("/dev/null", O_RDONLY)'


def only_finding(id, status="warn"):
    findings = diagnose(gather())
    assert [(finding.id, finding.status) for finding in findings] == [(id, status)], findings
    return findings[0]


@pytest.fixture
def after(tmp_path):
    """Type the commands of a fix into a shell, then run a program there and return its output."""

    def run(fix, program=LIST_DEVICES):
        script = " && ".join(re.findall("`(.*?)`", fix)) or "true"
        script += "" if "PROGRAM" in script else " && PROGRAM"
        # Stand-in drivers compute nothing, so `install` must not try them.
        script = script.replace("gpu-env install", "gpu-env >&2 install --no-smoke")
        script = script.replace("gpu-env ", f"{shlex.join(PROGRAM)} ")
        command = ["bash", "-c", script.replace("PROGRAM", shlex.join(program))]
        return subprocess.check_output(command, env=os.environ | {"HOME": str(tmp_path)}, text=True)

    return run


def test_a_host_without_opencl_gets_no_finding(vendors):
    vendors.rmdir()
    assert diagnose(gather()) == []


def test_a_healthy_host_gets_no_finding(vendors, lib):
    write_icds(
        vendors,
        gpu=f"{lib}//{stand_in(lib / 'gpu.so').name}",
        idle=stand_in(lib / "libamdocl64.so", type=None).name,
        wakes=stand_in(lib / "b.so", on_context=f"static int n; if (n++ < 2) {OPEN_A_FILE}"),
    )
    (vendors / "notes.txt").write_text("not an entry")
    assert diagnose(gather()) == []


def test_no_icd(cli, lib, after):
    library = stand_in(lib / "libnvidia-opencl.so.1")
    [finding] = cli("doctor", "--json", code=None).findings("opencl-no-icd")
    assert (finding["status"], finding["library"]) == ("warn", str(library))
    assert "the GPU Test GPU" in finding["summary"]
    assert subprocess.run(LIST_DEVICES, capture_output=True).returncode != 0
    assert after(finding["fix"]) == "Test GPU\n"


def test_a_variable_does_not_stand_for_an_icd(lib, monkeypatch):
    monkeypatch.setenv("OCL_ICD_FILENAMES", stand_in(lib / "libnvidia-opencl.so.1").name)
    assert "older loaders ignore" in only_finding("opencl-no-icd").summary


def test_every_bad_icd_is_named_and_dropped(tmp_path, vendors, lib, after):
    shared_library(tmp_path, "libgone.so")
    needy = ("-Wl,--no-as-needed", tmp_path / "libgone.so")
    shared_library(lib, "needy.so", "int answer;", *needy)
    shared_library(lib, "plain.so")
    (lib / "cut.so").write_bytes(b"\x7fELF")
    write_icds(vendors, **{name: f"{name}.so" for name in ("needy", "plain", "cut", "missing")})
    write_icds(vendors, good=stand_in(lib / "good.so"), blank="")
    (vendors / "binary.icd").write_bytes((lib / "good.so").read_bytes())
    (vendors / "dangling.icd").symlink_to("nowhere")
    (vendors / "folder.icd").mkdir()
    os.mkfifo(vendors / "pipe.icd")
    expected = {
        "binary": "does not hold a library's name",
        "blank": "is empty",
        "cut": "which does not load",
        "dangling": "cannot be read",
        "folder": "cannot be read",
        "missing": "names missing.so, which is missing",
        "needy": "libgone.so: cannot open",
        "pipe": "is empty",
        "plain": "it is not an OpenCL driver",
    }
    findings = diagnose(gather())
    for finding, (name, problem) in zip(findings, expected.items(), strict=True):
        assert (finding.id, finding.status) == ("opencl-bad-icd", "warn")
        assert finding.summary.startswith(f"{vendors}/{name}.icd") and problem in finding.summary
    assert after(findings[0].fix) == "Test GPU\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("{}\r\n", "utf-8"), ("\n {} \n", "utf-8"), ("{}\n", "utf-8-sig"), ("{}\r\n", "utf-16")],
)
def test_an_icd_that_loaders_misread_is_mended(vendors, lib, after, text, encoding):
    (vendors / "gpu.icd").write_bytes(text.format(stand_in(lib / "gpu.so")).encode(encoding))
    assert subprocess.run(LIST_DEVICES, capture_output=True).returncode != 0
    assert after(only_finding("opencl-bad-icd", "fail").fix) == "Test GPU\n"


def test_a_login_node_with_the_entry_of_its_gpu_nodes_gets_no_fail(vendors):
    write_icds(vendors, nvidia="libnvidia-opencl.so.1")
    assert "which is missing" in only_finding("opencl-bad-icd", "warn").summary


def test_a_driver_that_crashes_every_program(vendors, lib, after):
    crash = stand_in(lib / "crash.so", on_start=CRASH)
    write_icds(vendors, crash=crash, good=stand_in(lib / "good.so"))
    finding = only_finding("opencl-bad-icd", "fail")
    assert "SIGABRT" in finding.summary
    assert after(finding.fix) == "Test GPU\n"


def test_a_driver_that_hangs(vendors, lib, monkeypatch):
    monkeypatch.setenv("GPU_ENV_DRIVER_TIMEOUT", "0.5")
    write_icds(vendors, hung=stand_in(lib / "hung.so", on_start=HANG))
    finding = only_finding("opencl-bad-icd", "fail")
    assert "gave no answer" in finding.summary and "tell the admin" in finding.fix


def test_duplicate(vendors, lib, after):
    (lib / "alias.so").symlink_to(stand_in(lib / "gpu.so"))
    write_icds(vendors, first=lib / "gpu.so", second="alias.so")
    finding = only_finding("opencl-duplicate")
    assert "first.icd" in finding.summary and "second.icd" in finding.summary
    assert after(finding.fix) == "Test GPU\n"


def test_loader_shadowed(tmp_path, monkeypatch, after):
    cuda, system = tmp_path / "cuda/lib64", tmp_path / "system"
    shared_library(cuda, "libcudart.so.12")
    shared_library(cuda, "libOpenCL.so.1", "int version(void) { return 1; }")
    shared_library(system, "libOpenCL.so.1", "int version(void) { return 3; }")
    program = [
        sys.executable,
        "-c",
        "import ctypes; print(ctypes.CDLL('libOpenCL.so.1').version())",
    ]

    monkeypatch.setenv("LD_LIBRARY_PATH", f"{cuda}:{system}")
    finding = only_finding("opencl-loader-shadowed")
    assert finding.library == str(cuda / "libOpenCL.so.1") and str(system) in finding.summary
    assert (after("", program), after(finding.fix, program)) == ("1\n", "3\n")

    monkeypatch.setenv("LD_PRELOAD", str(system / "libOpenCL.so.1"))
    assert diagnose(gather()) == []
    monkeypatch.delenv("LD_PRELOAD")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{system}:{cuda}")
    assert diagnose(gather()) == []


def test_only_a_cpu(vendors, lib):
    write_icds(vendors, cpu=stand_in(lib / "cpu.so", "Test CPU", "cpu"))
    assert "only the CPU Test CPU" in only_finding("opencl-cpu-only").summary


def test_a_cpu_is_the_default(vendors, lib, monkeypatch, after):
    cpu, gpu = stand_in(lib / "cpu.so", "Test CPU", "cpu"), stand_in(lib / "a gpu.so")
    write_icds(vendors, cpu=cpu, gpu=gpu)
    if gather().loaders:
        pytest.skip("this host's own loader would choose the default")
    assert diagnose(gather()) == []

    monkeypatch.setenv("OCL_ICD_PLATFORM_SORT", "none")
    if after("").startswith("Test GPU"):  # Unsorted, platforms come as the folder lists them.
        write_icds(vendors, cpu=gpu, gpu=cpu)
    finding = only_finding("opencl-cpu-only")
    assert "default" in finding.summary
    monkeypatch.delenv("OCL_ICD_PLATFORM_SORT")
    assert after(finding.fix).startswith("Test GPU\n")


def opencl_findings(cli, *arguments):
    """Those of a `doctor` inside the default environment."""
    result = cli("run", "--", *PROGRAM, "doctor", "--json", *arguments, code=None)
    return [f for f in result.json["findings"] if f["id"].startswith("opencl-")]


@pytest.mark.index
def test_cudas_loader_finds_no_fault_in_our_environment(cli, vendors, lib, cudas_loader):
    write_icds(vendors, cpu=stand_in(lib / "cpu.so", "A CPU", "cpu"), gpu=stand_in(lib / "gpu.so"))
    shutil.copy(cudas_loader, lib)
    library(lib / "libcudart.so.12")
    cli("install", "--kind", "opencl", "--no-smoke")
    assert {f["id"] for f in opencl_findings(cli)} <= {"opencl-loader-shadowed"}


@pytest.mark.index
def test_the_cpu_kind_is_told_of_the_opencl_kind_only_for_a_gpu(cli, cpu_options, vendors, lib):
    cli("install", *cpu_options, "--no-smoke")
    stand_in(lib / "libMesaOpenCL.so.1", type=None)
    assert opencl_findings(cli) == []
    write_icds(vendors, gpu=stand_in(lib / "gpu.so"))
    [finding] = opencl_findings(cli)
    assert "has the GPU Test GPU" in finding["summary"] and "--kind opencl" in finding["fix"]


@pytest.mark.index
def test_a_program_that_looks_for_a_gpu_inside_the_cpu_kind(cli, cpu_options):
    cli("install", *cpu_options, "--no-smoke")
    script = "echo No OpenCL-enabled GPUs found; echo Trying for OpenCL-enabled CPU"
    assert opencl_findings(cli, "--run", "--", "sh", "-c", script) == []
    [finding] = opencl_findings(cli, "--run", "--", "sh", "-c", f"{script}; exit 1")
    assert finding["status"] == "fail" and "--kind" not in finding["fix"]


@pytest.mark.parametrize(
    ("line", "id"),
    [
        ("Error getting OpenCL platforms ids, OpenCL errorcode: -1001", "no-icd"),
        ("error: OpenCL C version 1.1 does not support the 'static' storage class", "limited"),
        ("Could not find a dominating alternative variable.", "compiler"),
    ],
)
def test_an_opencl_log_gets_its_cause_and_no_word_of_nvidia(cli, tmp_path, line, id):
    (tmp_path / "log").write_text(line)
    findings = cli("doctor", "--json", "--log", "log", code=1).json["findings"]
    assert [f["id"] for f in findings if f["status"] in ("fail", "warn")] == [f"opencl-{id}"]


def test_limited(vendors, lib):
    write_icds(vendors, mesa=stand_in(lib / "clover.so", "Radeon", version="OpenCL 1.1 Mesa 22.3"))
    assert "the GPU Radeon has only OpenCL 1.1" in only_finding("opencl-limited").summary


def test_leak(vendors, lib):
    library = stand_in(lib / "leaky.so", on_context=f"{OPEN_A_FILE}; {OPEN_A_FILE}")
    write_icds(vendors, leaky=library)
    assert f"{library} leaks 2 file descriptors" in only_finding("opencl-leak").summary


@pytest.mark.index
def test_real_pocl_is_a_cpu_with_no_other_fault(vendors, pocl):
    write_icds(vendors, pocl=pocl)
    only_finding("opencl-cpu-only")


def test_a_bare_icd_name_is_looked_up_among_the_vendors(tmp_path, vendors, monkeypatch):
    write_icds(vendors, one=stand_in(tmp_path / "libone.so"))
    monkeypatch.setenv("OPENCL_VENDOR_PATH", str(vendors))
    monkeypatch.setenv("OCL_ICD_VENDORS", "one.icd")
    assert gather().devices and not [
        finding for finding in diagnose(gather()) if finding.status == "fail"
    ]


@pytest.mark.parametrize(("end", "more", "id"), [("", "", "no-icd"), ("/", "#\n", "bad-icd")])
def test_what_cudas_loader_cannot_read(tmp_path, vendors, monkeypatch, end, more, id):
    (vendors / "one.icd").write_text(f"{stand_in(tmp_path / 'libone.so')}\n{more}")
    for name in ("libOpenCL.so.1", "libcudart.so.12"):
        library(tmp_path / "cuda" / name)
    monkeypatch.setenv("OCL_ICD_VENDORS", f"{vendors}{end}")
    assert "fail" not in [finding.status for finding in diagnose(gather())]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "cuda"))
    assert (f"opencl-{id}", "fail") in [
        (finding.id, finding.status) for finding in diagnose(gather())
    ]

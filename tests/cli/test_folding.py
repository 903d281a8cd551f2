"""The short form of checks, and the detail that --verbose adds."""

import pytest

from gpu_env.checks.backend import on_each_device
from gpu_env.cli.output import print_checks
from gpu_env.model.finding import Finding
from tests.support.driver import stand_in_driver
from tests.support.environments import make_environment

LOADED = Finding("load", "pass", "loaded a library")
GPUS = ["A100 (GPU 0)", "A100 (GPU 1)", "T4 (GPU 2)"]


@pytest.fixture
def lines(capsys):
    def printed(*findings):
        print_checks(findings, verbose=False)
        return capsys.readouterr().out.splitlines()

    return printed


def on_gpus(*each):
    return on_each_device(range(len(each)), GPUS, each.__getitem__)


def passed(*ids):
    return [Finding(id, "pass", "matches NumPy") for id in ids]


def skipped(reason, *ids, fix=None):
    return [Finding(id, "skip", f"did not run: {reason}", fix) for id in ids]


def test_one_line_names_the_checks_that_passed_and_their_devices(lines):
    both = passed("mnist", "cublas")
    assert lines(LOADED, LOADED, *on_gpus(both, both)) == [
        "pass  load (no GPU needed); mnist and cublas on A100 (GPU 0) and A100 (GPU 1)"
    ]


def test_a_device_is_credited_only_with_what_passed_on_it(lines):
    wrong = [*passed("mnist"), Finding("cublas", "fail", "wrong numbers", "tell the admin")]
    busy = skipped("it is busy", "mnist", "cublas", fix="wait")
    assert lines(*on_gpus(passed("mnist", "cublas"), wrong, busy)) == [
        "pass  mnist and cublas on A100 (GPU 0); mnist on A100 (GPU 1)",
        "fail  cublas  A100 (GPU 1): wrong numbers",
        "              fix: tell the admin",
        "skip  mnist and cublas on T4 (GPU 2) did not run: it is busy",
        "      fix: wait",
    ]


@pytest.mark.parametrize("status", ["skip", "warn", "fail"])
def test_a_check_that_passed_in_part_says_so(lines, status):
    assert lines(LOADED, LOADED, Finding("load", status, "not libcudnn")) == [
        "pass  load (2 of 3) (no GPU needed)",
        f"{status}  load  not libcudnn",
    ]


def test_each_reason_has_one_line_and_its_fix_once(lines):
    findings = [*skipped("no driver", "a", "b", fix="go"), *skipped("too old", "c", "d")]
    assert lines(*findings) == [
        "skip  a and b did not run: no driver",
        "      fix: go",
        "skip  c and d did not run: too old",
    ]


def test_a_notable_pass_keeps_its_line(lines):
    flaky = Finding("cufft", "pass", "only at the second try", is_notable=True)
    assert lines(*on_gpus([*passed("mnist", "cublas"), flaky])) == [
        "pass  mnist and cublas on A100 (GPU 0)",
        "pass  cufft  A100 (GPU 0): only at the second try",
    ]


def test_verbose_has_a_line_for_each_finding_and_json_is_the_same(cli, tmp_path):
    libraries = {"curand": "libcurand.so.10", "cufft": "libcufft.so.10"}
    make_environment(tmp_path, libraries=libraries)
    no_gpu = stand_in_driver(tmp_path / "driver", gpus=[])

    def smoke(*options):
        return cli("smoke", *options, env=no_gpu, code=5)

    findings = smoke("--json").json["findings"]
    assert smoke("--json", "-v").json["findings"] == findings
    detail = [line.split()[:2] for line in smoke("-v").out.splitlines() if line[0] != " "]
    assert detail == [[finding["status"], finding["id"]] for finding in findings]
    assert [line for line in smoke().out.splitlines() if line[0] != " "] == [
        "pass  load (no GPU needed)",
        "skip  nvrtc, determinant, mnist, cublas, cudnn, cusolver and cusparse did not run: "
        "this environment lacks their libraries",
        "skip  cufft and curand did not run: the driver sees no GPU",
    ]


@pytest.mark.parametrize(("options", "count"), [([], 1), (["--verbose"], 3)])
def test_wheels_from_one_source_share_a_line(cli, small_site, options, count):
    said = cli(*small_site.install, *small_site.local, *options).err
    assert said.count(f"from {small_site.wheels}, verified") == count


def test_fleet_finds_no_option_of_its_own_inside_one_of_sruns(cli, tmp_path):
    assert "Usage:" in cli("fleet", "-h").out
    assert "Usage:" not in cli("fleet", "-Achem", "-v", env={"PATH": tmp_path}, code=None).out

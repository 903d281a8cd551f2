"""The resolver's cases, on the manifests that we ship."""

import re
from pathlib import Path

import pytest

from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Requirements
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.fit import misfit
from gpu_env.resolver.survey import survey
from tests.support.hosts import host

ARM = {"platform": "linux-aarch64"}
WINDOWS = {"platform": "windows-x86_64", "glibc": None}
MINOR = "minor-version compatibility"
AUTO = Choice()

# Host, choice -> kind, cuDNN, and a part of each warning.
PLANS = [
    (host("535.104.05", "8.0"), AUTO, "cu121", "9.1.0.70", []),
    (host("525.105.17", "7.5"), AUTO, "cu118", "9.1.0.70", []),
    (host("515.65.01", "8.6"), AUTO, "cu117", "8.5.0.96", []),
    (host("515.65.01", "8.9"), AUTO, "cu118", "9.1.0.70", [MINOR]),
    (host("515.65.01", "8.9"), Choice(only=("cudnn",)), "cu117", "8.5.0.96", []),
    (host("515.65.01", "9.0"), AUTO, "cu118", "9.1.0.70", [MINOR]),
    (host("470.82.01", "3.7"), AUTO, "cu117", "8.5.0.96", [MINOR]),
    (host("450.80.02", "7.0"), AUTO, "cu117", "8.5.0.96", [MINOR]),
    (host("550.144.03", "7.0", "8.9"), AUTO, "cu124", "9.1.0.70", []),
    (host("550.144.03", "12.0"), AUTO, "cu128", "9.10.2.21", [MINOR]),
    (host("570.86.15", "12.1"), AUTO, "cu129", "9.19.0.56", [MINOR]),
    (host("575.51.03", "10.3"), AUTO, "cu129", "9.19.0.56", []),
    (host("575.51.03", "10.5"), AUTO, "cu129", "9.19.0.56", []),
    (host("580.178.04", "9.0"), AUTO, "cu130", "9.19.0.56", []),
    (host("580", "9.0"), AUTO, "cu130", "9.19.0.56", []),
    (host("580.65.05", "9.0"), AUTO, "cu129", "9.10.2.21", []),
    (host("580.178.04", "6.1"), AUTO, "cu129", "9.10.2.21", []),
    (host("580.178.04", "3.5"), AUTO, "cu118", "8.7.0.84", []),
    (host("580.178.04", "8.0", glibc="2.17"), AUTO, "cu126", "8.9.7.29", []),
    (host("610.43.02", "12.0"), AUTO, "cu133", "9.25.1.1", []),
    (host("621.01", "9.0"), AUTO, "cu135", "9.29.0.40", []),
    (host("700.1", "12.3"), AUTO, "cu135", "9.29.0.40", []),
    (host("535.104.05", "8.0", cuda="13.0"), AUTO, "cu130", "9.19.0.56", []),
    (host(None, "8.0", cuda="12.4"), AUTO, "cu124", "9.1.0.70", []),
    (
        host("580.178.04"),
        AUTO,
        "cu129",
        "9.10.2.21",
        ["Kepler", "10.3 to 10.7 and 12.1 needs other wheels"],
    ),
    (
        host("580.178.04", None),
        AUTO,
        "cu129",
        "9.10.2.21",
        ["cu129 does not run on Kepler", "other"],
    ),
    (host("590.48.01", None), AUTO, "cu131", "9.25.1.1", ["Volta (V100)"]),
    (host("520.61.05", None), AUTO, "cu118", "9.1.0.70", ["Blackwell", "other wheels"]),
    (
        host("580.178.04"),
        Choice("cu130"),
        "cu130",
        "9.19.0.56",
        ["Volta", "10.0 to 11.0 needs other"],
    ),
    (host("470.82.01", None), AUTO, "cu117", "8.5.0.96", [MINOR, "Hopper"]),
    (host(None, "7.0"), AUTO, "cu129", "9.10.2.21", ["525.60.13"]),
    (host("580.178.04", "9.0", glibc=None), AUTO, "cu130", "9.19.0.56", ["glibc"]),
    (host("580.178.04", "9.0", warnings=("hung",)), AUTO, "cu130", "9.19.0.56", ["hung"]),
    (host("535.104.05", "9.0", **ARM), AUTO, "cu124", "9.1.0.70.post1", [MINOR]),
    (host("551.61", "8.6", **WINDOWS), AUTO, "cu124", "9.1.0.70", []),
    (host("580.178.04", "9.0"), Choice(cudnn=8), "cu129", "8.9.7.29", []),
    (host("470.82.01", "7.5"), Choice(cudnn=9), "cu118", "9.1.0.70", [MINOR]),
    (host("535.104.05", "8.0"), Choice("CU118", cudnn=8), "cu118", "8.9.6.50", []),
    (host("525.60.13", "8.0"), Choice("cu129"), "cu129", "9.10.2.21", [MINOR]),
    (host("528.33", "8.6", **WINDOWS), Choice("cu121"), "cu121", "9.1.0.70", [MINOR]),
    (host("580.178.04", "9.0"), Choice("cu135"), "cu135", "9.29.0.40", [MINOR]),
    (host(), Choice("cu118"), "cu118", "9.1.0.70", ["450.80.02"]),
    (host("535.104.05", "8.0"), Choice("cu130", force=True), "cu130", "9.19.0.56", ["--force"]),
    (host("550.1", "9.0", **ARM), Choice("cu118", force=True), "cu118", None, ["no cuDNN"]),
    (host("550.1", "9.0"), Choice(only=("nvrtc",), cudnn=8), "cu124", None, ["no effect"]),
    (host("570.86.15", "12.1"), Choice(only=("runtime",)), "cu128", None, []),
    (host("375.39", "2.1"), AUTO, "opencl", None, ["OpenCL"]),
    (host(other_gpus=("AMD Radeon",)), AUTO, "opencl", None, ["AMD Radeon"]),
    (host("550.1", "8.6", other_gpus=("Intel UHD",)), AUTO, "cu124", "9.1.0.70", []),
    (host(unsupported="musl"), Choice("opencl"), "opencl", None, []),
    (host(), Choice("cpu"), "cpu", None, []),
]

# Hosts, choice -> a part of the error's cause, and of its hint.
REFUSALS = [
    ([host()], AUTO, "no NVIDIA driver", "--kind cpu"),
    ([host()], Choice(force=True), "no NVIDIA driver", "--for FILE"),
    ([host(None, None, described=False, other_gpus=("Intel",))], AUTO, "no NVIDIA driver", "cpu"),
    ([host("450.80.01", "7.0")], AUTO, "450.80.02", "admin"),
    ([host("340.108")], AUTO, "driver 340.108 is too old", "450.80.02"),
    ([host("470.82.01", "12.0")], AUTO, "525.60.13", "525.60.13"),
    ([host("580.178.04", "12.0", glibc="2.17")], AUTO, "glibc 2.17", "container"),
    ([host("418.1", "7.0", glibc="2.4")], AUTO, "glibc 2.4", "container"),
    ([host("580.178.04", "8.7", unsupported="a Jetson")], AUTO, "a Jetson", "container"),
    ([host("580.178.04", "12.0")], Choice(cudnn=8), "too new for cuDNN 8.9", "--cudnn"),
    ([host("375.39", "2.1")], Choice(only=("cublas",)), "too old", "opencl"),
    ([host("375.39", "2.1")], Choice("cu118"), "too old", "--kind opencl"),
    ([host("535.104.05", "8.0")], Choice("cu130"), "580.65.06", "--kind cu121"),
    ([host("525.60.12", "8.0")], Choice("cu121"), "525.60.13", "--kind cu118"),
    ([host("528.02", "8.6", **WINDOWS)], Choice("cu121"), "528.33", "--kind cu118"),
    ([host("580.178.04", "7.0")], Choice("cu130"), "too old for CUDA 13.0", "--kind cu129"),
    ([host("580.178.04", "9.0")], Choice("cu117"), "too new for CUDA 11.7", "--kind cu130"),
    ([host("580.178.04", "11.0")], Choice("cu129"), "not supported by CUDA 12.9", "cu130"),
    ([host("550.1", "3.5")], Choice("cu118", cudnn=9), "too old for cuDNN 9.1", "--cudnn"),
    ([host("580.178.04", "9.0")], Choice("cu130", cudnn=8, force=True), "no cuDNN 8", "cu129"),
    ([host("550.1", "8.0")], Choice("cu118", extras=("nvjitlink",)), "no nvjitlink", "cu124"),
    ([host("550.1", "9.0", **ARM)], Choice("cu118"), "no cuDNN for linux-aarch64", "without"),
    ([host("550.1", "9.0", **ARM)], Choice("cu117", force=True), "no wheels for", "cu124"),
    ([host("551.61", **WINDOWS)], Choice(extras=("nccl",)), "no nccl for windows", "less"),
    ([host("580.178.04", "7.0", "12.1")], AUTO, "too old for cuDNN 9.19", "--name"),
    ([host("550.1"), host("550.1", **ARM)], Choice("cu124"), "linux-aarch64", "--name"),
    ([host(**ARM)], Choice("cu118"), "no cuDNN", "`--kind cu124`, the nearest"),
    ([host(**ARM)], Choice("cpu"), "no wheels for linux-aarch64", "gpu-env kinds"),
    ([host("375.39", "2.1"), host("550.1", "8.0")], AUTO, "too old", "opencl"),
]


def versions(plan):
    return {wheel.component: wheel.version for wheel in plan.wheels}


@pytest.mark.parametrize(("machine", "choice", "kind", "cudnn", "warnings"), PLANS)
def test_plans(catalog, machine, choice, kind, cudnn, warnings):
    plan = resolve(catalog, [machine], choice)
    assert (plan.kind, versions(plan).get("cudnn")) == (kind, cudnn)
    assert plan.reason
    for warning, part in zip(plan.warnings, warnings, strict=True):
        assert part in warning


@pytest.mark.parametrize(("hosts", "choice", "cause", "hint"), REFUSALS)
def test_refusals(catalog, hosts, choice, cause, hint):
    with pytest.raises(NoFitError) as refused:
        resolve(catalog, hosts, choice)
    assert cause in refused.value.cause
    assert hint in refused.value.hint


@pytest.mark.parametrize(
    ("choice", "components"),
    [
        (Choice("cu118", only=("runtime", "NVRTC")), "runtime nvrtc"),
        (Choice("cu118", only=("cudnn",)), "nvrtc cublas cudnn"),
        (Choice("cu118", only=("cudnn",), cudnn=8), "nvrtc cublas cudnn"),
        (Choice("cu124", only=("cusolver",)), "nvjitlink cublas cusolver cusparse"),
        (Choice("cu130", only=("nvcc",), extras=("nccl",)), "runtime nvcc crt nvvm nccl"),
        (Choice("cu131", only=("cublas",)), "nvrtc cublas"),
    ],
)
def test_what_a_component_needs_comes_along(catalog, choice, components):
    assert list(versions(resolve(catalog, [host()], choice))) == components.split()


@pytest.mark.parametrize(
    ("arch", "cublas"),
    [("9.0", "13.1.0.3"), ("10.0", "13.1.1.3"), ("11.0", "13.1.1.3"), ("12.0", "13.1.0.3")],
)
def test_cu130_avoids_the_cublas_that_is_wrong_on_some_gpus(catalog, arch, cublas):
    assert versions(resolve(catalog, [host("580.178.04", arch)], AUTO))["cublas"] == cublas


@pytest.mark.parametrize(
    ("choice", "guess"),
    [
        (Choice("cuda11.8"), "cu118"),
        (Choice("cu122"), "cu121"),
        (Choice("cuda12"), "cu129"),
        (Choice("cu112"), "cu117"),
        (Choice("CUDA/12.4.1"), "cu124"),
        (Choice("11"), "cu118"),
        (Choice("opncl"), "opencl"),
        (Choice("cu118", only=("cublass",)), "cublas"),
        (Choice(extras=("cudart",)), "runtime"),
    ],
)
def test_an_unknown_name_gets_a_near_one(catalog, choice, guess):
    with pytest.raises(InputError) as refused:
        resolve(catalog, [host()], choice)
    assert f"did you mean {guess}?" in refused.value.hint


def test_no_kind_of_another_major_is_suggested(catalog):
    with pytest.raises(InputError) as refused:
        resolve(catalog, [host()], Choice("cu102"))
    assert refused.value.hint.startswith("no kind holds CUDA 10;")


def test_every_other_cuda_kind_is_rejected_with_its_reason(catalog):
    plan = resolve(catalog, [host("535.104.05", "9.0")], AUTO)
    reasons = {rejection.kind: rejection.reason for rejection in plan.rejected}
    assert set(reasons) == set(catalog) - {"cu121", "cpu", "opencl"}
    assert "580.65.06" in reasons["cu130"]
    assert MINOR in reasons["cu124"]
    assert "cu121 is newer" in reasons["cu118"]
    assert "too new" in reasons["cu117"]


def test_every_cudnn_brings_the_nvrtc_that_it_opens(catalog):
    cudnns = [c for m in catalog.values() for c in m.candidates if c.wheel.component == "cudnn"]
    assert {"nvrtc" in candidate.requires for candidate in cudnns} == {True}


def test_the_manual_and_kinds_give_the_same_gpus(catalog):
    manual = (Path(__file__).parents[2] / "docs/kinds.md").read_text()
    stated = dict(re.findall(r"^\| `(cu\d+)` \|.+?\|.+?\| (.+?) \|", manual, re.MULTILINE))
    verdicts = [verdict for verdict in survey(catalog, [host("700.1")]) if verdict.cuda]
    assert stated == {v.kind: v.reason.partition("must be ")[2] for v in verdicts}
    for kind, span in stated.items():
        with pytest.raises(NoFitError) as refused:
            resolve(catalog, [host("700.1", "3.0")], Choice(kind))
        assert refused.value.cause.endswith(f"runs on {span}")


def test_several_targets_get_one_plan(catalog):
    hosts = [host("580.178.04", "9.0"), host("535.104.05", "7.0"), host(glibc="2.17")]
    assert resolve(catalog, hosts, AUTO).kind == "cu121"


def test_the_two_targets_that_conflict_are_named(catalog):
    hosts = [
        host("550.1", "8.0", label="middle"),
        host("470.82.01", "7.0", label="old"),
        host("610.43.02", "12.0", label="new"),
    ]
    with pytest.raises(NoFitError) as refused:
        resolve(catalog, hosts, AUTO)
    assert refused.value.message == "no kind fits both old and new"
    assert "middle" not in str(refused.value)


@pytest.mark.parametrize(
    ("needs", "kind", "components"),
    [
        (Requirements(11, None, frozenset({"cublas"})), "cu118", "runtime nvrtc cublas"),
        (Requirements(12, 8, frozenset({"cudnn"})), "cu129", "runtime nvrtc cublas cudnn"),
        (
            Requirements(
                11, None, frozenset({"cupti"}), frozenset({"libcupti.so.11.7", "libcuda.so.1"})
            ),
            "cu117",
            "runtime nvrtc cupti",
        ),
    ],
)
def test_a_program_gets_what_it_needs(catalog, needs, kind, components):
    plan = resolve(catalog, [host("580.178.04", "8.0")], AUTO, needs)
    assert (plan.kind, list(versions(plan))) == (kind, components.split())


def test_hashed_names_reach_the_plan(catalog):
    aliases = {"libcudart-e409450e.so.11.0": "libcudart.so.11.0"}
    assert (
        resolve(
            catalog, [host()], Choice("cu118"), Requirements(aliases=aliases, with_default=True)
        ).aliases
        == aliases
    )


@pytest.mark.parametrize(
    ("choice", "needs", "error", "cause"),
    [
        (AUTO, Requirements(10, with_default=True), NoFitError, "needs CUDA 10"),
        (AUTO, Requirements(13, with_default=True), NoFitError, "580.65.06"),
        (AUTO, Requirements(13, 8, with_default=True), NoFitError, "no cuDNN 8"),
        (Choice("cu121"), Requirements(11, with_default=True), NoFitError, "needs CUDA 11"),
        (Choice(cudnn=9), Requirements(12, 8, with_default=True), InputError, "needs cuDNN 8"),
    ],
)
def test_needs_that_cannot_be_met(catalog, choice, needs, error, cause):
    with pytest.raises(error) as refused:
        resolve(catalog, [host("535.104.05", "8.0")], choice, needs)
    assert cause in refused.value.cause


@pytest.mark.parametrize(
    ("machine", "part"),
    [
        (host("470.82.01", "8.0"), "525.60.13"),
        (host("580.178.04", "12.1"), "too new"),
        (host("580.178.04", "10.3"), "not supported"),
        (host("580.178.04", "8.0", glibc="2.17"), "2.27"),
        (host("580.178.04", "9.0", **ARM), "linux-aarch64"),
        (host(unsupported="musl"), "musl"),
    ],
)
def test_why_an_installed_plan_cannot_run_elsewhere(catalog, machine, part):
    assert part in misfit(resolve(catalog, [host()], Choice("cu129")), machine)


@pytest.mark.parametrize(
    ("machine", "choice", "needs", "reason"),
    [
        (
            host("535.104.05", "8.0"),
            AUTO,
            None,
            "The driver supports up to CUDA 12.2, so using cu121.",
        ),
        (
            host("580.178.04", "8.0"),
            Choice(cuda="12.4"),
            None,
            "--cuda asks for 12.4, so using cu124.",
        ),
        (
            host("580.178.04", "8.0"),
            Choice(cudnn=8),
            None,
            "Using cu129, because cu130 has no cuDNN 8.",
        ),
        (host("580.178.04", "8.0"), AUTO, 11, "CuPy 13.6 needs CUDA 11, so using cu118."),
        (host("580.178.04", "6.1"), AUTO, None, "6.1) is too old for CUDA 13.0"),
        (host("550.144.03", "12.0"), AUTO, None, "12.0) is too new for CUDA 12.6"),
        (host("580.178.04"), AUTO, None, "The GPU is unknown, so using cu129"),
    ],
)
def test_the_reason_names_what_decided(catalog, machine, choice, needs, reason):
    program = Requirements(needs, with_default=True, cuda_user="CuPy 13.6")
    assert reason in resolve(catalog, [machine], choice, program).reason

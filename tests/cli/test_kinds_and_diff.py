"""`resolve`, `kinds` and `diff`, as users run them."""

from pathlib import Path

from tests.support.environments import make_environment

HOSTS = Path(__file__).parents[1] / "data" / "hosts"
A100 = ("--driver", "535.104.05", "--arch", "sm_80", "--glibc", "2.28")


def test_resolve_as_json(cli):
    plan = cli("resolve", "--for", HOSTS / "smi-535-a100.txt", "--only", "NVRTC", "--json").json
    assert (plan["kind"], plan["cuda"], plan["warnings"]) == ("cu121", "12.1", [])
    assert {"name", "version", "filename", "sha256", "size"} <= set(plan["wheels"][0])
    assert set(plan["rejected"][0]) == {"kind", "reason"}


def test_resolve_explains_itself(cli):
    shown = cli("resolve", *A100, "--cudnn", "8").out
    assert "The driver supports up to CUDA 12.2, so using cu121." in shown
    assert "8.9.7.29" in shown
    assert (
        "cu130      driver 535.104.05 supports CUDA 12.2; CUDA 13.0 needs driver 580.65.06" in shown
    )


def test_a_kind_that_cannot_run(cli):
    assert cli("resolve", "--kind", "cu130", *A100, code=3).err == (
        "error: cu130 cannot run on the target\n"
        "  cause: driver 535.104.05 supports CUDA 12.2; CUDA 13.0 needs driver 580.65.06 or newer\n"
        "  hint: add `--with compat`, and cu130 runs on a data-centre GPU with this driver; "
        "else use `--kind cu121`, which fits; `--force` takes cu130 anyway\n"
    )


def test_two_files_that_conflict(cli):
    files = ("smi-470-container-cut-name.txt", "smi-610-new-banner.txt")
    error = cli("resolve", "--for", files[0], "--for", files[1], "--json", cwd=HOSTS, code=3).json
    assert error["error"]["message"] == f"no kind fits both {files[0]} and {files[1]}"


def test_kinds(cli):
    kinds = {kind["kind"]: kind for kind in cli("kinds", *A100, "--json").json["kinds"]}
    fitting = [name for name, kind in kinds.items() if kind["fits"]]
    assert fitting == [
        "cu117",
        "cu118",
        "cu121",
        "cu124",
        "cu126",
        "cu128",
        "cu129",
        "cpu",
        "opencl",
    ]
    assert "in full" in kinds["cu121"]["reason"]
    assert "minor-version" in kinds["cu124"]["reason"]
    assert "580.65.06" in kinds["cu130"]["reason"]


def test_diff_of_two_kinds(cli):
    diff = cli("diff", "cu126", "CU130", "--json").json
    components = {pair["component"]: pair for pair in diff["components"]}
    cudnn = components["cudnn"]
    assert (cudnn["a"]["version"], cudnn["b"]["version"]) == ("9.10.2.21", "9.19.0.56")
    assert components["crt"]["a"] is None
    assert "libcudart.so.12" in diff["libraries"]["a"]
    assert "libcudnn.so.9" not in diff["libraries"]["a"] + diff["libraries"]["b"]
    assert "libOpenCL.so.1" not in diff["libraries"]["a"]
    assert "7.0" in diff["archs"]["a"]
    assert "12.0" in diff["archs"]["b"]
    assert not diff["same"]
    assert "Volta (V100)" in cli("diff", "cu126", "cu130").out


def test_diff_of_an_environment_a_lock_and_a_kind(cli, tmp_path):
    prefix = make_environment(tmp_path, "small")
    manifest = ("--manifest", "small/manifest.toml")
    cli(
        "lock", *manifest, "--kind", "small", "--force", "--offline", "--wheelhouse", "small/wheels"
    )

    assert "Both hold the same files" in cli("diff", "small", "pylock.toml").out
    other = cli("diff", prefix, "cu118", "--json").json
    assert (other["a"]["label"], other["b"]["label"]) == ("environment small", "kind cu118")
    runtime = other["components"][0]
    assert runtime["a"]["version"] == runtime["b"]["version"] and not runtime["same"]
    assert str(prefix) in cli("diff", "small", "cu118", *manifest).err


def test_diff_of_something_unknown(cli):
    assert "did you mean cu118?" in cli("diff", "cu1118", "cu130", code=2).err

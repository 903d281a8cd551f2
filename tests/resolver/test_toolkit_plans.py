"""The developer's components, as the shipped manifests offer them."""

import pytest

from gpu_env.catalog.kinds import load_catalog
from gpu_env.model.request import Choice, Target
from gpu_env.operations.plan import make_plan
from gpu_env.vendors.nvidia import static, toolkit_files

KINDS = [kind for kind in load_catalog() if kind.startswith(("cu12", "cu13"))]


def plan_for(driver="620.10", **choice):
    target = Target(driver, ("8.0",), "linux-x86_64", "2.28")
    return make_plan(Choice(**choice), target)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_every_tool_and_the_table_knows_it(kind):
    plan = plan_for(kind=kind, only=("compiler", "debugger", "nsight"))
    assert {"tools", "profiler", "nvml", "nvml-stub"} <= plan.versions.keys()
    for tool in ("cuobjdump", "nvdisasm", "nvprune", "cu++filt", "compute-sanitizer"):
        assert toolkit_files.holders(f"bin/{tool}")[kind] == "tools"
    assert toolkit_files.holders("bin/cuda-gdb")[kind] == "debugger"
    assert toolkit_files.holders("bin/ncu")[kind] == "nsight"


def test_the_table_has_every_library_of_the_manifests(catalog):
    for manifest in (manifest for manifest in catalog.values() if manifest.cuda):
        firsts = {
            c.wheel.component: c
            for c in reversed(manifest.candidates)
            if "linux-x86_64" in c.platforms
        }
        for component, candidate in firsts.items():
            for name in candidate.wheel.libraries:
                if name.startswith(("libcu", "libnpp", "libnccl")) and component != "sanitizer":
                    assert manifest.kind in toolkit_files.holders(f"lib/{name}"), name
        for library, build in static.BUILDS.items():
            if build in firsts and library not in ("npp", "nvjitlink"):
                assert toolkit_files.holders(f"lib/lib{library}_static.a")[manifest.kind] == build


def test_static_chooses_the_kind_that_has_most_and_follows_the_extras():
    plan = plan_for("580.65.06", extras=("static", "npp"))
    assert plan.kind == "cu128" and not any("static" in line for line in plan.warnings)
    assert {"cublas-static", "cufft-static", "npp-static"} <= plan.versions.keys()
    assert "nvjpeg-static" not in plan.versions


def test_static_says_what_a_kind_lacks():
    plan = plan_for(kind="cu131", extras=("static",))
    assert "cu131 has no static build of nvrtc, nvjitlink or cublas" in plan.warnings

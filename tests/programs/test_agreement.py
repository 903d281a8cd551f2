"""resolve, exec, sync, export, auto and doctor agree on which plans serve a program."""

import random
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from gpu_env.activation import auto
from gpu_env.catalog.lock_file import lock_text, read_lock
from gpu_env.doctor.diagnoses import environment_fixes
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.model.dialects import render
from gpu_env.model.driver import DriverProbe
from gpu_env.model.environment import Environment
from gpu_env.model.errors import NoFitError
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice
from gpu_env.model.requirements import ANYTHING
from gpu_env.model.versions import leading_numbers
from gpu_env.operations.export import selection
from gpu_env.operations.programs import runtime_sync
from gpu_env.operations.programs.workload import Workload
from gpu_env.programs.inspection import inspect_all
from gpu_env.programs.requirements import requirements_of
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.fit import misfit
from gpu_env.resolver.options import with_options
from tests.support.hosts import host
from tests.support.programs import executable
from tests.support.venvs import add_package, kernels, make_venv

CUDART, CUBLAS, CUDNN = "libcudart.so.12", "libcublas.so.12", "libcudnn.so.9"
# Each program, and for each component the versions that serve it, written out once more.
BINARIES = {
    "cublas-11": ({"needs": ["libcublas.so.11"]}, {"cublas": ((11,), (12,))}),
    "cudnn-8": (
        {"needs": [CUBLAS, "libcudnn.so.8"]},
        {"cublas": ((12,), (13,)), "cudnn": ((8,), (9,))},
    ),
    "graph": (
        {"needs": [CUDART], "calls": "cudaGraphAddNode"},
        {"runtime": ((12, 2), (13,))},
    ),
    "link": (
        {"needs": ["libnvJitLink.so.12"], "calls": "__nvJitLinkComplete_12_8"},
        {"nvjitlink": ((12, 8), (13,))},
    ),
    "built-12.6": (
        {"needs": [CUBLAS], "source": kernels([70, 80, 90], [70], (8, 5))},
        {"cublas": ((12, 6), (13,))},
    ),
    "cudart-13": ({"needs": ["libcudart.so.13"]}, {"runtime": ((13,), (14,))}),
}
VENVS = {
    "floor": (
        {"needs": [CUBLAS, CUDNN], "requires": ["nvidia-cudnn-cu12>=9.8"]},
        {"cublas": ((12,), (13,)), "cudnn": ((9, 8), (10,))},
    ),
    "pin": (
        {"needs": ["libnvrtc.so.12"], "requires": ["nvidia-cuda-nvrtc-cu12==12.5.82"]},
        {"nvrtc": ((12, 5), (13,))},
    ),
}
CHOICES = [
    Choice(kind, cudnn, only, extras)
    for kind in ("cu118", "cu121", "cu124", "cu126", "cu128", "cu129", "cu130", "cu132")
    for cudnn, only, extras in (
        (None, (), ("nvjitlink",) if kind != "cu118" else ()),
        (8, (), ()),
        ("9.8", (), ()),
        (None, ("runtime", "nvrtc", "cublas"), ()),
    )
]

DRIVERS = ["470.82.01", "535.104.05", "550.54.15", "570.86.10", "580.95.05"]

seeded = pytest.mark.parametrize("seed", range(40))


def draw(seed, plans):
    """A program's name, a host, and some installed environments."""
    chance = random.Random(seed)
    machine = host(chance.choice(DRIVERS), chance.choice(["7.0", "8.0", "9.0"]))
    installed = [
        Environment(f"e{place}", Path(f"/nowhere/e{place}"), plan, {}, {}, {}, {})
        for place, plan in enumerate(chance.choices(plans, k=chance.randint(1, 6)))
    ]
    return chance.choice([*BINARIES, *VENVS]), machine, installed


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for name, (linkage, _) in BINARIES.items():
        executable(folder / name, **linkage)
    for name, (linkage, _) in VENVS.items():
        add_package(make_venv(folder / name), "app", "1", **linkage)
    return {name: inspect_all([folder / name])[0] for name in (*BINARIES, *VENVS)}


@pytest.fixture(scope="module")
def plans(catalog):
    found = []
    for choice in CHOICES:
        with suppress(NoFitError):
            found.append(resolve(catalog, [host("580.95.05", "8.0")], choice))
    return found


@pytest.fixture(autouse=True)
def undamaged(monkeypatch):
    """The environments here are only records."""
    monkeypatch.setattr("gpu_env.operations.programs.workload.power_cut_damage", lambda _: None)


def serves(name, plan):
    ranges = {**BINARIES, **VENVS}[name][1]
    return all(
        component in plan.versions and low <= leading_numbers(plan.versions[component]) < high
        for component, (low, high) in ranges.items()
    )


def situation_of(programs, catalog, machine):
    lacking = requirements_of(programs) if programs else ANYTHING
    requirements = with_options(catalog, Choice(), lacking)
    return Workload(programs, lacking, requirements, Choice(), catalog, [machine])


def succeeds(function, *arguments):
    with suppress(NoFitError):
        function(*arguments)
        return True
    return False


@seeded
def test_a_new_plan_serves_whichever_command_made_it(catalog, programs, plans, seed):
    name, machine, _ = draw(seed, plans)
    workload = situation_of([programs[name]], catalog, machine)
    try:
        whole = resolve(catalog, [machine], Choice(), requirements_of([programs[name]], whole=True))
    except NoFitError:
        assert not succeeds(resolve, catalog, [machine], Choice(), workload.lacking)
        return
    smallest = workload.smallest_plan()
    assert smallest.wheels == whole.wheels
    assert serves(name, whole) and not misfit(whole, machine) and not workload.shortfall(whole)


@seeded
def test_they_accept_the_same_installed_plans(catalog, programs, plans, tmp_path, seed):
    name, machine, installed = draw(seed, plans)
    program = programs[name]
    workload = situation_of([program], catalog, machine)
    able = []
    for environment in installed:
        plan = environment.plan
        is_able = serves(name, plan) and not misfit(plan, machine)
        able += [environment.name] if is_able else []
        exports = succeeds(selection._check, environment, workload.lacking, [])
        assert exports == serves(name, plan)
        lock = tmp_path / "pylock.gpu.toml"
        lock.write_text(lock_text(plan, {w: f"https://x.test/{w.filename}" for w in plan.wheels}))
        assert (
            succeeds(runtime_sync._kept, workload, lock, read_lock(lock), True, Reporter())
            == is_able
        )

    taken = workload._best(installed, None, None)
    assert taken.name in able if able else taken is None
    evidence = Evidence(
        machine,
        catalog,
        DriverProbe("libcuda.so.1"),
        environments={each.name: str(each.prefix) for each in installed},
        plans={each.name: each.plan for each in installed},
    )
    fix = render(environment_fixes.install(evidence, replace(program, command="app"), []))
    assert (fix == f"gpu-env run --env {taken.name} -- app") if taken else "--env e" not in fix


@seeded
def test_auto_takes_what_exec_would_for_an_unknown_program(catalog, plans, seed):
    _, machine, installed = draw(seed, plans)
    if taken := situation_of([], catalog, machine)._best(installed, None, None):
        assert auto.choose(installed, machine)[0].plan == taken.plan
    else:
        assert not succeeds(auto.choose, installed, machine)

"""Any order of commands and accidents, by two homes, loses nothing and swaps nothing in."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from gpu_env.catalog.describe import describe_file
from gpu_env.catalog.fields import wheel_fields
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.finding import any_failed
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.operations import verify
from gpu_env.operations.gc import collect_garbage
from gpu_env.operations.remove import remove
from gpu_env.prefix import locate, record, registry
from gpu_env.prefix.locate import usable
from gpu_env.store.entries import Store
from tests.support.archives import build_archive, file, pin, symlink, write_manifest
from tests.support.in_process import install, plan_of
from tests.support.site import Site, snapshot
from tests.support.wheels import build_wheel

QUIET = Reporter()
WHEEL_LIBRARY, CONDA_LIBRARY = "lib/libcudart.so.12", "lib/libextra.so.1.2"
SHIPPED = {WHEEL_LIBRARY: b"from a wheel", CONDA_LIBRARY: b"from a conda package"}
CHOICES = [("runtime",), ("extra", "runtime"), ("curand", "extra", "runtime")]
homes = st.sampled_from(["one", "two"])
places = st.sampled_from(["link", "folder", "in the home"])
picks = st.integers(0, 5)


@dataclass
class Expected:
    components: tuple[str, ...]
    files: dict
    faults: set = field(default_factory=set)
    renamed: bool = False


class Machine(RuleBasedStateMachine):
    def __init__(self, parent, site, plans):
        super().__init__()
        self.root, self.site, self.plans = Path(tempfile.mkdtemp(dir=parent)), site, plans
        (self.root / "folder").mkdir()
        self.expected, self.own_files, self.defaults, self.numbers = {}, {}, {}, count()

    def teardown(self):
        shutil.rmtree(self.root)

    def enter(self, home):
        os.environ["GPU_ENV_HOME"] = str(self.root / home)

    def pick(self, number):
        prefix = list(self.expected)[number % len(self.expected)]
        return prefix, self.expected[prefix]

    def expect(self, prefix, components):
        self.expected[prefix] = Expected(components, snapshot(self.generation(prefix)))
        assert (prefix / WHEEL_LIBRARY).read_bytes() == SHIPPED[WHEEL_LIBRARY]
        if "extra" in components:
            assert (prefix / "lib/libalias.so.1").read_bytes() == SHIPPED[CONDA_LIBRARY]

    def generation(self, prefix):
        return (prefix / "gpu-env.json").resolve().parent

    def is_theirs(self, generation):
        return any(path.is_relative_to(generation) for path in self.own_files)

    @initialize(home=homes, place=places)
    def start(self, home, place):
        self.install(home, place, CHOICES[1], replace=False)

    @rule(home=homes, place=places, only=st.sampled_from(CHOICES), replace=st.booleans())
    def install(self, home, place, only, replace):
        self.enter(home)
        prefix = self.root / (f"{home}/envs/own" if place == "in the home" else place)
        old = self.expected.get(prefix)
        loses = old and not replace and not set(old.components) <= set(only)
        newer = old and "newer record" in old.faults
        named = registry.registered()  # Installing again leaves the default alone.
        try:
            install(self.site, plan=self.plans[only], prefix=prefix, replace=replace)
        except GpuEnvError:
            assert loses or newer
        else:
            assert not (loses or newer)
            self.expect(prefix, only)
            if not old or "empty record" in old.faults or named != registry.registered():
                self.defaults[home] = prefix
            assert {w.component for w in record.load(prefix).plan.wheels} == set(only)

    @precondition(lambda self: self.root / "link" in self.expected)
    @rule()
    def rename(self):
        new = (self.root / "link").rename(self.root / f"old-{next(self.numbers)}")
        self.expected[new] = self.expected.pop(self.root / "link")
        self.expected[new].renamed = True

    @precondition(lambda self: self.expected)
    @rule(
        number=picks,
        fault=st.sampled_from(
            ["own file", "own library", "empty library", "empty record", "newer record"]
        ),
    )
    def damage(self, number, fault):
        prefix, expected = self.pick(number)
        library = CONDA_LIBRARY if "extra" in expected.components else WHEEL_LIBRARY
        name, data = {
            "own file": ("results.csv", b"mine"),
            "own library": (library, b"my build"),
            "empty library": (library, b""),
            "empty record": ("gpu-env.json", b""),
            "newer record": ("gpu-env.json", b'{"version": 99}'),
        }[fault]
        path = self.generation(prefix) / name
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        self.own_files.pop(path, None)
        if fault.startswith("own"):
            self.own_files[path] = data
        elif fault == "empty library":
            path.chmod(0o555)
        thing = fault.split()[1]
        expected.faults = {other for other in expected.faults if thing not in other} | {fault}
        expected.files = snapshot(self.generation(prefix))

    @precondition(lambda self: self.expected)
    @rule(home=homes, number=picks)
    def remove(self, home, number):
        self.enter(home)
        prefix, expected = self.pick(number)
        try:
            remove(str(prefix), QUIET)
        except GpuEnvError:
            hidden = self.generation(prefix).parent
            newer = any("newer record" in other.faults for other in self.expected.values())
            assert expected.renamed or newer or self.is_theirs(hidden)
        else:
            del self.expected[prefix]
            assert not (prefix / "lib").exists()
            for owner, default in list(self.defaults.items()):
                # The other home keeps its name for a prefix, unless the prefix was that name.
                if default == prefix and (owner == home or prefix.name == "own"):
                    del self.defaults[owner]

    @rule(home=homes)
    def lose_store(self, home):
        shutil.rmtree(Store(self.root / home).root, ignore_errors=True)

    @rule(home=homes)
    def gc(self, home):
        self.enter(home)
        known = [self.expected.get(Path(prefix)) for prefix in registry.registered().values()]
        wheels = (w for state in filter(None, known) for w in self.plans[state.components].wheels)
        store, other = Store(self.root / home), Store(self.root / {"one": "two"}.get(home, "one"))
        needed, others = {wheel.payload for wheel in wheels} & store.payloads(), other.payloads()
        collect_garbage(QUIET)
        assert needed <= store.payloads() and others == other.payloads()

    @precondition(lambda self: self.expected)
    @rule(home=homes, number=picks, repair=st.booleans())
    def verify(self, home, number, repair):
        self.enter(home)
        prefix, expected = self.pick(number)
        if any("record" in fault for fault in expected.faults):
            with pytest.raises(GpuEnvError):
                record.load(prefix)
            return
        damaged = any("library" in fault for fault in expected.faults)
        assert any_failed(verify.verify(record.load(prefix)).findings) == damaged
        if repair and damaged and not expected.renamed:
            before = {path: self.generation(path) for path in self.expected}
            sources = Sources(wheelhouses=(self.site.wheels,), offline=True)
            assert not any_failed(verify.repair(record.load(prefix), sources, QUIET).findings)
            for path, other in list(self.expected.items()):
                if self.generation(path) != before[path]:
                    assert any("library" in fault for fault in other.faults)
                    self.expect(path, other.components)

    @invariant()
    def nothing_is_lost(self):
        for prefix, expected in self.expected.items():
            assert snapshot(self.generation(prefix)) == expected.files
        for path, data in self.own_files.items():
            assert path.read_bytes() == data

    @invariant()
    def the_default_is_the_last_installed_or_an_error(self):
        for home, prefix in self.defaults.items():
            self.enter(home)
            if prefix in self.expected:
                assert locate.locate(None) == str(prefix)
            else:
                with pytest.raises(GpuEnvError):
                    locate.locate(None)

    @invariant()
    def no_job_starts_on_emptied_files(self):
        for prefix, expected in self.expected.items():
            if not expected.faults:
                assert usable(str(prefix)) == str(prefix)
            elif "newer record" not in expected.faults and any(
                fault.startswith("empty") for fault in expected.faults
            ):
                with pytest.raises(GpuEnvError, match="damaged"):
                    usable(str(prefix))


@pytest.fixture
def site(tmp_path):
    """Two wheels, and a conda package that holds a link."""
    folder, rows = tmp_path / "wheels", []
    for name, files in {
        "nvidia-cuda-runtime-cu12": {
            f"nvidia/cuda_runtime/{WHEEL_LIBRARY}": SHIPPED[WHEEL_LIBRARY]
        },
        "nvidia-curand-cu12": {"nvidia/curand/lib/libcurand.so.10": b"more"},
    }.items():
        wheel = describe_file(build_wheel(folder, name, "1", files, "py3-none-any")).wheel
        rows.append({**wheel_fields(wheel), "sha256": wheel.sha256, "size": wheel.size})
    library = file(CONDA_LIBRARY, SHIPPED[CONDA_LIBRARY])
    members = [library, symlink("lib/libalias.so.1", "libextra.so.1.2")]
    package = pin(build_archive(folder, "extra-1-0.conda", members))
    return Site(folder, write_manifest(tmp_path / "site.toml", {"extra": [package]}, rows))


@pytest.mark.parametrize("examples", [80, pytest.param(400, marks=pytest.mark.slow)])
def test_any_history_keeps_the_promises(tmp_path, site, examples):
    plans = {only: plan_of(site, only) for only in CHOICES}
    run_state_machine_as_test(
        lambda: Machine(tmp_path, site, plans),
        settings=settings(max_examples=examples, stateful_step_count=20, phases=[Phase.generate]),
    )

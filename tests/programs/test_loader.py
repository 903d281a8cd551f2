"""Our model of the loader against the real one."""

import os
import random
import re
import shutil
import subprocess

import pytest

from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from tests.support.programs import executable, library, mapped

NAMES = [f"libpart{letter}.so.1" for letter in "abcd"]
FOLDERS = ["one", "two", "three", "one/deep"]
ENTRIES = ["$ORIGIN", "${ORIGIN}/../two", "$ORIGIN/../three", "$ORIGIN/deep", "$ORIGIN/..", "one"]
ENTRIES += ["$ORIGIN/../one", "/nowhere", "", "$ORIGIN/../shortcut"]


def _linkage(dice, names):
    path = ":".join(dice.sample(ENTRIES, dice.randint(2, 5)))
    tag = dice.choice(["rpath", "rpath", "runpath", None])
    return {"needs": dice.sample(names, dice.randint(1, 2)), **({tag: path} if tag else {})}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Compiling is slow, so layouts deal from one stock of files."""
    folder, dice = tmp_path_factory.mktemp("builds"), random.Random(0)
    stock = {
        name: [
            library(
                folder / f"{name}-{number}",
                soname=dice.choice([name] * 5 + ["", dice.choice(NAMES)]),
                **_linkage(dice, [other for other in NAMES if other != name]),
            )
            for number in range(7)
        ]
        for name in NAMES
    }
    programs = [executable(folder / f"main{n}", **_linkage(dice, NAMES)) for n in range(10)]
    return stock, programs


def _patched(data, offset, value):
    return data[:offset] + value + data[offset + len(value) :]


def _lay_out(dice, root, stock, programs):
    for folder in [*FOLDERS, "bin", "linked/bin"]:
        (root / folder).mkdir(parents=True)
    (root / "shortcut").symlink_to("one/deep")
    for path in (root / folder / name for folder in FOLDERS for name in NAMES):
        data = dice.choice(stock[path.name]).read_bytes()
        other = root / dice.choice(FOLDERS) / dice.choice(NAMES)
        what = dice.choices(
            ["file", "absent", "32-bit", "arm", "text", "link", "loop"], [50, 20, 8, 8, 1, 10, 3]
        )[0]
        contents = {
            "file": data,
            "32-bit": _patched(data, 4, b"\x01"),
            "arm": _patched(data, 18, b"\x28\x00"),
            "text": b"INPUT(libother.so)\n" * 9,
        }
        if what in contents:
            path.write_bytes(contents[what])
        elif what != "absent":
            path.symlink_to(other if what == "link" else path.name)
    shutil.copy(dice.choice(programs), root / "bin/main")
    (root / "linked/bin/main").symlink_to(root / "bin/main")
    entries = [*(str(root / folder) for folder in FOLDERS), "two", "$ORIGIN/../three", ""]
    environ = {"LD_LIBRARY_PATH": dice.choice(":;").join(dice.sample(entries, dice.randint(0, 4)))}
    if dice.random() < 0.15:
        environ["LD_PRELOAD"] = dice.choice(NAMES)
    return root / dice.choice(["bin/main", "linked/bin/main"]), environ


def test_random_layouts_load_as_the_real_loader_loads_them(builds, tmp_path, monkeypatch):
    outcomes = []
    for seed in range(400):
        root = tmp_path / str(seed)
        program, environ = _lay_out(random.Random(seed), root, *builds)
        monkeypatch.chdir(root)
        real = subprocess.run([program], env=environ, capture_output=True, text=True)
        links = [link for _, link in inspect(program, read_loader_paths(environ)).links()]
        unmet = [link.name for link in links if not link.found]
        if real.returncode == 0:
            ours = {link.found.real for link in links if link.found and link.name in NAMES}
            assert (unmet, sorted(ours)) == ([], mapped(real.stdout, "libpart")), seed
        else:
            refused = re.search(r"shared libraries: (?:\S*/)?(libpart\S+):", real.stderr)
            assert unmet[:1] == [refused[1]], (seed, real.stderr)
        outcomes.append(real.returncode == 0)
    assert 100 < sum(outcomes) < 350, "both outcomes must be common, or little was compared"


@pytest.mark.skipif(not os.path.exists("/sbin/ldconfig"), reason="needs ldconfig")
def test_the_cache_reads_as_ldconfig_prints_it():
    printed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    rows = re.findall(r"^\t(\S+) \((?![^)]*hwcap).*\) => (.+)$", printed, re.MULTILINE)
    cache = read_loader_paths({}).cache
    assert sorted(rows) == sorted((name, path) for name in cache for path in cache[name]) != []


@pytest.mark.parametrize("kept", [0, 30, 100, 5000])
def test_a_cache_that_is_cut_short_is_ignored(tmp_path, kept):
    with open("/etc/ld.so.cache", "rb") as whole:
        (tmp_path / "cache").write_bytes(whole.read(kept))
    assert read_loader_paths({}, str(tmp_path / "cache")).cache == {}


def test_a_file_without_sections_reads_the_same(tmp_path):
    program = executable(tmp_path / "main", needs=["libcublas.so.11"], runpath="$ORIGIN/lib")
    wanted = library(tmp_path / "lib/libcublas.so.11")
    program.write_bytes(_patched(_patched(program.read_bytes(), 40, bytes(8)), 60, bytes(4)))
    link = inspect(program, read_loader_paths({})).loads[0].links[0]
    assert (link.found.path, link.rule) == (str(wanted), "RUNPATH")

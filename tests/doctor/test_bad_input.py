"""Damaged and hostile files give a clear finding or refusal."""

import io
import os
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_env.doctor.library_tree import tree
from gpu_env.model.errors import InputError
from gpu_env.programs import contents
from gpu_env.programs.elf import BadElf, ElfReader
from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from tests.support.programs import executable, library, mapped, opening
from tests.support.users import ALICE, public_folder
from tests.support.wheels import build_wheel

CUBLAS = "libcublas.so.11"
SYSTEM = read_loader_paths({})


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "libapp.so"
    flags = ["-Wl,-z,noseparate-code,-z,norelro", "-s"]
    source = opening("libnvrtc.so.11.2")
    return library(path, needs=[CUBLAS], runpath="$ORIGIN", source=source, flags=flags).read_bytes()


def refusal(path):
    with pytest.raises(InputError) as caught:
        inspect(path, SYSTEM)
    return caught.value.cause


def test_paths_that_are_no_program(tmp_path, sample, vendors):
    vendors.rmdir()
    (tmp_path / "cut").write_bytes(sample[:700])
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "empty").touch()
    (tmp_path / "script").write_text("#!/bin/sh\n")
    (tmp_path / "a.whl").write_text("<html>")
    os.mkfifo(tmp_path / "pipe")
    assert {name: refusal(tmp_path / name)[:21] for name in [*os.listdir(tmp_path), "gone"]} == {
        "cut": "it is cut short: it h",
        "loop": "Too many levels of sy",
        "empty": "it is empty",
        "script": "it is not an ELF file",
        "a.whl": "it is cut short, or i",
        "pipe": "it is not a regular f",
        "gone": "No such file or direc",
    }


def test_a_refusal_is_exit_2_with_json(cli):
    assert cli("doctor", "gone", "--json", code=2).json["error"]["hint"]


@pytest.mark.parametrize("damage", ["cut", "loop"])
def test_a_needed_library_is_damaged(tmp_path, first, paste, damage):
    program = executable(tmp_path / "main", needs=[CUBLAS], rpath="$ORIGIN")
    if damage == "cut":
        os.truncate(library(tmp_path / CUBLAS), 2000)
    else:
        (tmp_path / CUBLAS).symlink_to(CUBLAS)
    finding = first("library-missing", program)
    assert (
        f"{tmp_path / CUBLAS} is {'cut short' if damage == 'cut' else 'a loop'}"
        in finding["summary"]
    )
    assert mapped(paste(finding["fix"]), CUBLAS)


def test_a_folder_with_loops_and_damage_is_still_read(tmp_path, first, sample):
    folder = tmp_path / "app"
    library(folder / "liba.so", needs=["libb.so", CUBLAS], rpath="$ORIGIN")
    library(folder / "libb.so", needs=["liba.so"], rpath="$ORIGIN")
    library(folder / CUBLAS)
    (folder / "again").symlink_to(".")
    (folder / "libloop.so").symlink_to("libloop.so")
    (folder / "libcut.so").write_bytes(sample[:700])
    (folder / "/".join("d" * 45)).mkdir(parents=True)
    summary = first("file-unreadable", folder, status="warn")["summary"]
    assert all(words in summary for words in ("40 folders deep", "is cut short", "loop of links"))


def test_a_folder_that_may_not_be_read():
    user = os.geteuid()
    with public_folder() as top:
        (top / "closed").mkdir(mode=0)
        os.seteuid(user or ALICE)
        try:
            [problem] = inspect(top, SYSTEM).unreadable
            assert refusal(top / "closed") == "Permission denied"
        finally:
            os.seteuid(user)
    assert str(problem) == f"{top}/closed cannot be read: Permission denied"


def test_too_many_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_MAX_ENTRIES", 3)
    for name in "abcd":
        (tmp_path / name).touch()
    assert refusal(tmp_path) == contents._TOO_MANY


def test_a_wheel_that_unpacks_to_far_more(tmp_path, sample):
    with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("a.so", sample + bytes(30_000_000))
    assert "its binaries unpack to 30.0 MB" in refusal(tmp_path / "a.whl")


def test_odd_bytes_in_names_reach_the_fix_but_not_the_terminal(tmp_path, cli):
    program = executable(tmp_path / os.fsdecode(b"caf\xe9"), needs=[CUBLAS, "lib\x1b[2J.so"])
    result = cli("doctor", program, code=1, errors="surrogateescape")
    assert "\x1b" not in result.out and f"-- '{program}'" in result.out


_EDITS = st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), max_size=6)


def _damaged(data, edits):
    data = bytearray(data)
    for place, value in edits:
        start = int(place * (len(data) - len(value)))
        data[start : start + len(value)] = value
    return bytes(data)


def _ask_everything(data):
    reader = ElfReader(io.BytesIO(data), len(data))
    return reader.linkage(), reader.library_strings(in_order=False), reader.symbols(defined=True)


def test_every_cut_is_refused_or_read_right(sample):
    whole = _ask_everything(sample)
    assert whole[0].needed[0] == CUBLAS and whole[1] == {"libnvrtc.so.11.2"}
    for length in range(0, len(sample), 7):
        with pytest.raises(BadElf):
            _ask_everything(sample[:length])


@pytest.mark.parametrize("value", [b"\xff", b"\x00", b"\x7f" * 8])
def test_every_overwritten_field_is_refused_or_read(sample, value):
    refused = 0
    for start in range(0, len(sample), 3):
        try:
            _ask_everything(sample[:start] + value + sample[start + len(value) :])
        except BadElf:
            refused += 1
    assert 0 < refused < len(sample) / 6


@settings(max_examples=200)
@given(edits=_EDITS, packed=st.booleans())
def test_random_damage_to_a_library_or_a_wheel(tmp_path_factory, sample, edits, packed):
    folder = tmp_path_factory.getbasetemp() / "fuzz"
    wheel = build_wheel(folder, "app", "1", {"app/libapp.so": sample})
    path = wheel if packed else folder / "libapp.so"
    path.write_bytes(_damaged(wheel.read_bytes() if packed else sample, edits))
    try:
        lines = tree(inspect(path, SYSTEM))
    except InputError as error:
        assert edits and error.cause and error.hint
    else:
        assert edits or CUBLAS in "".join(lines)

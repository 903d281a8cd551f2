"""Closed streams, missing dependencies, and input past a limit under a cap on memory."""

import json
import struct
import subprocess

import pytest

from tests.support.cli import PROGRAM, Result
from tests.support.programs import library


def in_shell(script, *arguments):
    command = ["sh", "-c", script, "sh", *PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr and "has a bug" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize("arguments", ["doctor --log", "resolve --for", "kinds --manifest"])
def test_a_dash_with_standard_input_closed(arguments):
    result = in_shell('"$@" - <&-', *arguments.split())
    assert result.code == 2 and "standard input is closed" in result.err


def test_closed_or_full_outputs():
    assert in_shell('"$@" 2>&-', "resolve", "--kind", "none", "--json").json["error"]
    assert in_shell('"$@" <&- >&- 2>&-', "resolve", "--driver", "535.104.05").code == 0
    full = in_shell('"$@" >/dev/full', "resolve", "--driver", "535.104.05", "--json")
    assert full.code and "No space left" in full.err


@pytest.mark.parametrize(
    ("start", "piece"), [("", ">"), ("", ">\n"), ("", "ab\x01"), ('{"nodes": [', "[],")]
)
def test_a_description_past_the_limits(tmp_path, start, piece):
    path = tmp_path / "hosts"
    path.write_text(start + piece * (60_000_000 // len(piece)))
    result = in_shell('ulimit -v 500000; "$@"', "resolve", "--for", path)
    path.unlink()
    assert result.code == 2 and "past the limit" in result.err


def test_a_wheel_past_the_limit_of_entries(tmp_path):
    count = 1_500_000
    entry = struct.pack("<4s24xH16x", b"PK\1\2", 4) + b"a.py"
    size = count * len(entry)
    end = struct.pack("<4sQ12x4Q", b"PK\6\6", 44, count, count, size, 0)
    end += struct.pack("<4s4xQI", b"PK\6\7", size, 1) + b"PK\5\6" + bytes(18)
    (path := tmp_path / "a.whl").write_bytes(entry * count + end)
    result = in_shell('ulimit -v 300000; "$@"', "resolve", "--for-binary", path)
    path.unlink()
    assert result.code == 2 and "more than 500,000 entries" in result.err


def test_our_own_missing_dependency_is_not_blamed_on_a_driver(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ModuleNotFoundError(\"No module named 'numpy'\")")
    driver = library(tmp_path / "libicd.so", source="void clGetExtensionFunctionAddress() {}")
    (tmp_path / "a.icd").write_text(f"{driver}\n")
    variables = f"PYTHONPATH={tmp_path} OCL_ICD_VENDORS={tmp_path}/"
    result = in_shell(f'{variables} "$@"', "doctor", "--json")
    (finding,) = [
        finding for finding in result.json["findings"] if finding["id"].startswith("opencl")
    ]
    assert (
        finding["status"] == "skip" and "incomplete: No module named 'numpy'" in finding["summary"]
    )
    assert "numpy" in json.dumps(in_shell(f'{variables} "$@"', "detect", "--json").json)

    (tmp_path / "numpy.py").rename(tmp_path / "elftools.py")
    assert "installation is incomplete" in in_shell(f'{variables} "$@"', "doctor").err

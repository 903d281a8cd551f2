"""Ten times the input takes at most about ten times the work."""

from dataclasses import replace

import pytest

from gpu_env.doctor import report
from gpu_env.doctor.diagnoses.ranking import diagnose
from gpu_env.doctor.library_tree import tree
from gpu_env.doctor.logs import read_log
from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from tests.support.large_venvs import SHAPES, large_venv
from tests.support.programs import needs_of
from tests.support.work import steps


@pytest.mark.parametrize("shape", SHAPES)
def test_a_venvs_diagnosis(tmp_path, monkeypatch, shape):
    venvs = [large_venv(tmp_path / str(count), shape, count) for count in (20, 200)]
    seen = []
    monkeypatch.setattr(report, "diagnose", lambda evidence, _: seen.append(evidence) or [])
    report.doctor(venvs[:1])
    programs = [inspect(venv, read_loader_paths({})) for venv in venvs]
    small, large = (steps(diagnose, replace(seen[0], programs=(program,))) for program in programs)
    assert large < 11 * small
    assert steps(tree, programs[1]) < 11 * steps(tree, programs[0])


def test_reading_a_venv_whose_packages_each_bring_a_copy(tmp_path):
    venvs = [large_venv(tmp_path / str(count), "each brings it", count) for count in (20, 200)]
    assert steps(needs_of, venvs[1:]) < 10 * steps(needs_of, venvs[:1])


HARMLESS = [
    "try {0}: libplugin{0}.so: cannot open shared object file",
    "failed to open libplugin{0}.so",
    "rank {0}: cudaMalloc returned 11",
]


@pytest.mark.parametrize("line", HARMLESS)
def test_harmless_lines_do_not_hide_the_last(line):
    noise = [f"{line.format(number)}\n" for number in range(6_000)]
    log = read_log(
        "".join(noise) + "libcudnn.so.8: cannot open shared object file\n"
        "failed to open libnvrtc.so.12\ncuInit returned 803\n"
    )
    assert {"libcudnn.so.8", "libnvrtc.so.12"} <= set(log.missing)
    assert [message.meaning.codes for message in log.messages if not message.meaning.vague] == [
        (803,)
    ]
    assert steps(read_log, "".join(noise)) < 11 * steps(read_log, "".join(noise[:600]))


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", " \u200b"])
def test_a_log_pasted_from_a_browser(space):
    text = "no CUDA-capable device is detected\nCan't find libdevice\nlibcufft.so.11 => not found"
    assert read_log(text.replace(" ", space).replace("'", "\u2019")) == read_log(text)

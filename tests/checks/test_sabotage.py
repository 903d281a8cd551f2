"""The edits that the GPU tests make must keep up with the source, which needs no GPU to see."""

from pathlib import Path

import pytest

from gpu_env.checks import cuda, health
from gpu_env.checks.cuda.registry import gpu_check_ids
from tests.support.sabotage import FAULTS, SABOTAGE


def test_every_check_has_a_sabotage():
    assert {row[0] for row in SABOTAGE} == set(gpu_check_ids())
    assert {row[0] for row in FAULTS} == set(health.IDS) - {health.PEERS}  # That has its own test.


@pytest.mark.parametrize(("file", "old", "new"), [row[1:] for row in SABOTAGE + FAULTS])
def test_each_sabotage_still_applies(file, old, new):
    source = (Path(cuda.__file__).parent / file).read_text()
    assert source.count(old) == 1
    if file.endswith(".py"):
        compile(source.replace(old, new), file, "exec")

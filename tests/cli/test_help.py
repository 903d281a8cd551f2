import re

import click
import pytest

from gpu_env.cli.main import group
from gpu_env.cli.sections import Section


def test_each_command_is_listed_once_under_a_heading_on_one_line(cli):
    text = cli("--help", env={"COLUMNS": 80}).out
    blocks = dict(re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", text))
    assert list(blocks) == ["Options", *Section]
    rows = [row for section in Section for row in blocks[section].splitlines()]
    assert sorted(row.split()[0] for row in rows) == group.list_commands(click.Context(group))
    assert all(row.endswith(".") and not row.endswith("...") for row in rows)
    assert blocks["Install and test"].split()[0] == "install"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("cu118 --driver 580.178.04", "Using cu118 (CUDA 11.8), which fits driver 580."),
        ("cu118 --for a --for b", "Using cu118 (CUDA 11.8), which fits drivers 535 and 580."),
        (
            "cu118 --arch 8.0",
            "Using cu118 (CUDA 11.8).",
        ),
        ("opencl --driver 580", "Using opencl."),
    ],
)
def test_a_named_kind_is_said_to_fit_only_a_known_driver(cli, tmp_path, options, reason):
    (tmp_path / "a").write_text("NVIDIA A100, 580.178.04, 8.0\n")
    (tmp_path / "b").write_text("NVIDIA A100, 535.104.05, 8.0\n")
    assert cli("resolve", "--json", "--kind", *options.split()).json["reason"] == reason

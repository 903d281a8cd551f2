import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from gpu_env.cli.main import group
from tests.support.environments import make_environment
from tests.support.needs import require

CONTEXT = click.Context(group)
COMMANDS = {name: group.get_command(CONTEXT, name) for name in group.list_commands(CONTEXT)}
ROOT = Path(__file__).parents[2]


def test_no_arguments_list_every_command(cli):
    assert all(name in cli(code=2).err for name in ("install", "doctor", "fleet"))


@pytest.mark.parametrize("arguments", [["instal"], ["install", "--knd"], ["remove"]])
def test_wrong_usage_is_one_json_object(cli, arguments):
    assert cli(*arguments, "--json", code=2).json["error"]["exit_code"] == 2


def test_a_file_in_place_of_a_folder_is_named(cli, tmp_path):
    (tmp_path / "wheels").touch()
    assert "not a folder" in cli("download", "--kind", "cu118", "--offline", code=1).err


def test_a_reader_that_leaves_early_causes_no_message():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "gpu_env", "kinds"]
    assert subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)


def test_the_manual_names_every_command_and_option():
    manual = (ROOT / "docs/commands.md").read_text()
    for name, command in COMMANDS.items():
        assert f"`{name}" in manual
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                assert any(re.search(rf"{flag}\b", manual) for flag in option.opts), (name, option)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gpu-env ins", ["install"]),
        ("gpu-env install --kind cu11", ["cu117", "cu118"]),
        ("gpu-env smoke --env s", ["small"]),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_a_shell_completes(tmp_path, shell, line, words):
    require(shell)
    make_environment(tmp_path)
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    bash = (
        f'eval "$(gpu-env completion bash)"; COMP_WORDS=({line}); '
        f"COMP_CWORD={line.count(' ')}; _gpu_env_completion gpu-env; "
        'printf "%s\\n" "${COMPREPLY[@]}"'
    )
    fish = f"gpu-env completion fish | source; complete -C '{line}'"
    script = {"bash": bash, "fish": fish}[shell]
    lines = subprocess.check_output([shell, "-c", script], env=env, text=True).splitlines()
    assert [text.partition("\t")[0] for text in lines] == words


def test_with_no_driver_the_fit_of_a_cuda_kind_is_unknown(cli):
    def fits(*target):
        rows = (line.split() for line in cli("kinds", *target).out.splitlines())
        return {row[0]: row[2] for row in rows if row[0] in ("cu118", "cpu")}

    assert fits("--gpu", "A100") == {"cu118": "unknown", "cpu": "yes"}
    assert fits("--gpu", "A100", "--driver", "535") == {"cu118": "yes", "cpu": "yes"}

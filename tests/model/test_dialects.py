"""What `render` writes, pasted into real shells."""

import os
import random
import re
import subprocess

import pytest

from gpu_env.model.dialects import in_prose, render
from gpu_env.model.steps import Activate, Run, Say, Set, lead, otherwise, ours, run
from tests.support.needs import require
from tools.platforms import PWSH

# Only an interactive bash or zsh expands `!`.
SHELLS = {
    "sh": ["dash"],
    "bash": ["bash", "--norc", "--noediting", "-i"],
    "zsh": ["zsh", "-f", "+Z", "-i"],
    "fish": ["fish", "--no-config"],
    "tcsh": ["tcsh", "-f"],
    "powershell": [str(PWSH), "-NoProfile", "-File"],
}

PIECES = [
    *" '\"$!`\n\\-=~*?#&|;<>(){}[]%^,.:@a1é\u2019",
    "$HOME",
    "!!",
    "!a",
    "$(id)",
    "--",
    "\\\n",
]
CHOSEN = [
    "",
    "-n",
    "-e",
    "--",
    "=ls",
    "a=b",
    "~",
    "%self",
    "-a.b",
    "-a:b",
    "--a=1.10",
    "1.10",
    "0x1",
]


def hostile_words(count):
    chance = random.Random(23)
    made = ("".join(chance.choices(PIECES, k=chance.randint(1, 6))) for _ in range(count))
    return [*CHOSEN, *PIECES, *made]


@pytest.fixture(params=SHELLS)
def shell(request):
    require(SHELLS[request.param][0])
    return request.param


@pytest.fixture
def paste(shell, tmp_path):
    """Pastes each list of steps as a line, and returns the words that `note` was given."""
    program(tmp_path / "note", 'for word; do printf "%s\\0" "$word"; done >> noted')
    program(tmp_path / "note-value", 'note "${VALUE-unset}"')
    program(tmp_path / "fail", "exit 1")

    def paste(*lines):
        script = tmp_path / "script.ps1"
        script.write_text("".join(render(steps, shell) + "\n" for steps in lines))
        with script.open() as typed:
            done = subprocess.run(
                SHELLS[shell] + ([] if "-i" in SHELLS[shell] else [script]),
                env={
                    "PATH": f"{tmp_path}:{os.environ['PATH']}",
                    "HOME": tmp_path,
                    "LANG": "C.UTF-8",
                },
                cwd=tmp_path,
                stdin=typed,
                capture_output=True,
                start_new_session=True,
            )
        assert (tmp_path / "noted").exists(), done.stderr
        return (tmp_path / "noted").read_bytes().decode().split("\0")[:-1]

    return paste


def program(path, code):
    path.write_text(f"#!/bin/sh\n{code}\n")
    path.chmod(0o755)


def test_each_word_arrives_as_it_is(paste):
    words = hostile_words(300)
    pairs = list(zip(words, reversed(words), strict=True))
    assert paste(*(run("note", *pair) for pair in pairs)) == [w for pair in pairs for w in pair]


def test_each_value_arrives_as_it_is(paste):
    values = [word for word in hostile_words(200) if word]
    assert paste(*((Set("VALUE", value), *run("note-value")) for value in values)) == values


def test_a_program_can_have_any_name(paste, tmp_path):
    names = ["a=b", "a b", "it's", "$a", "!a", "1", "a;b"]
    for number, name in enumerate(names):
        program(tmp_path / name, f"note {number}")
    lines = [run(start + name) for start in ("", f"{tmp_path}/") for name in names]
    assert paste(*lines) == 2 * [str(number) for number in range(len(names))]


def test_unsetting_goes_on_whether_or_not_it_was_set(paste):
    unset = (Set("VALUE", None), *run("note-value"))
    assert paste(unset, (Set("VALUE", "a"), *unset)) == ["unset", "unset"]


def test_nothing_runs_after_a_failure(paste):
    after = (Set("VALUE", None), Set("VALUE", "a"), *run("note", "late"))
    steps = (*run("note", "first"), *run("fail"), *after)
    assert paste(steps, run("note-value")) == ["first", "unset"]


def test_activating_changes_the_shell_itself(paste, shell, tmp_path):
    code = render([Set("VALUE", "active")], shell)
    (tmp_path / "code").write_text(f"{code}\n")
    program(tmp_path / "gpu-env", 'note "$3"; cat code')
    names = ["cu121", *(f"/{word}" for word in hostile_words(100))]
    lines = []
    for name in names:
        lines += [(Set("VALUE", "no"), Activate(name), *run("note-value")), run("note-value")]
    assert paste(*lines) == [word for name in names for word in (name, "active", "active")]


def words_on_windows(line):
    """cmd's carets and quotes, then the rules of Microsoft's C runtime for `argv`."""
    passed = ""
    for quoted, escaped, plain in re.findall(r'("[^"]*")|\^(.)|(.)', line):
        assert "%" not in quoted and plain not in set('"%&|<>'), line
        passed += quoted + escaped + plain
    words, is_quoted = [""], False
    while passed:
        if hit := re.match(r'(\\*)"', passed):
            words[-1] += "\\" * (len(hit[1]) // 2)
            passed = passed[hit.end() :]
            if len(hit[1]) % 2:
                words[-1] += '"'
            elif is_quoted and passed.startswith('"'):
                words[-1], passed = words[-1] + '"', passed[1:]
            else:
                is_quoted = not is_quoted
        elif passed[0] == " " and not is_quoted:
            words, passed = [*words, ""], passed[1:]
        else:
            words[-1], passed = words[-1] + passed[0], passed[1:]
    return words


def test_words_for_cmd_follow_microsofts_rules():
    assert words_on_windows(r'a\\\\"b c" d"e f"g') == [r"a\\b c", "de fg"]
    for word in [*hostile_words(2000), "C:\\a b\\", "C:\\%TEMP%\\"]:
        if "\n" not in word:
            argv = ["pip", word, "last"]
            assert words_on_windows(render([Run(tuple(argv))], "cmd")) == argv


@pytest.mark.parametrize(
    ("steps", "dialect", "text"),
    [
        ([Set("A", "b&c"), *run("d")], "cmd", 'set "A=b&c" && d'),
        ([Set("A", '%b%"&')], "cmd", 'set ^"A=^%b^%^"^&^"'),
        ([*run("a b", "-c.d"), *run("e")], "powershell", "& 'a b' '-c.d'; if ($?) { e }"),
        ([Set("A", "it's"), *run("e")], "powershell", "$env:A = 'it''s'; e"),
        (otherwise("wait", ours("gc")), "sh", "wait; else run `gpu-env gc`"),
        ([*lead("there,", [Set("A", "1")]), Say("wait")], "tcsh", "there, run `setenv A 1`; wait"),
    ],
)
def test_texts(steps, dialect, text):
    assert render(steps, dialect) == text


def test_a_lone_command_in_a_sentence():
    assert in_prose(ours("gc")) == "run `gpu-env gc`"

"""Activation for fish."""

from gpu_env.model.dialects import fish_quote
from gpu_env.prefix.shells.base import MODULE_OWN, ShellWithFunctions
from gpu_env.prefix.shells.sh import Sh
from gpu_env.prefix.variables import Assignment


class Fish(ShellWithFunctions):
    def quote(self, text: str) -> str:
        return fish_quote(text)

    def enter(self, word: str) -> str:
        return self._filled("enter.fish", word, self.variable(MODULE_OWN))

    def hold(self, assignment: Assignment, word: str) -> str:
        name, apply = assignment.holder, self.apply(assignment)
        return f'set -gx {name} {word}; if test -n "${name}"; {apply} else; set -eg {name}; end;'

    def hold_output(self, assignment: Assignment, command: str) -> str:
        return self.hold(assignment, f"({command})") + " true;"

    def release(self, assignment: Assignment) -> str:
        name = assignment.holder
        return self.if_succeeds(f'test -n "${name}"', f"{self.undo(assignment)} set -eg {name};")

    def unless_set(self, name: str, code: str) -> str:
        return self.if_succeeds(f'test -z "${name}"', code)

    def if_succeeds(self, command: str, code: str) -> str:
        return f"if {command}; {code} end;"

    def _compat_statements(self) -> tuple[str, str]:
        """Prefixes record these by hash as sh quotes them, and fish reads that alike."""
        return Sh()._compat_statements()

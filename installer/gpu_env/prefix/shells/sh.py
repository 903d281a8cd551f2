"""Activation for POSIX shells."""

import shlex

from gpu_env.prefix.shells.base import MODULE_OWN, ShellWithFunctions
from gpu_env.prefix.variables import Assignment


class Sh(ShellWithFunctions):
    def quote(self, text: str) -> str:
        return shlex.quote(text)

    def enter(self, word: str) -> str:
        return self._filled("enter.sh", word, f'"${{{MODULE_OWN}-}}"')

    def hold(self, assignment: Assignment, word: str) -> str:
        name = assignment.holder
        keep = f"export {name}; {self.apply(assignment)}"
        return f'{name}={word}; if [ -n "${name}" ]; then {keep} else unset {name}; fi;'

    def hold_output(self, assignment: Assignment, command: str) -> str:
        return self.hold(assignment, f'"$({command} || :)"')

    def release(self, assignment: Assignment) -> str:
        name = assignment.holder
        return self.if_succeeds(f'[ -n "${{{name}-}}" ]', f"{self.undo(assignment)} unset {name};")

    def unless_set(self, name: str, code: str) -> str:
        return self.if_succeeds(f'[ -z "${{{name}-}}" ]', code)

    def if_succeeds(self, command: str, code: str) -> str:
        return f"if {command}; then {code} fi;"

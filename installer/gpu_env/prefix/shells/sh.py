"""Activation for POSIX shells."""

import shlex

from gpu_env.prefix.shells.base import MODULE_OWN, ShellWithFunctions
from gpu_env.prefix.variables import Setting


class Sh(ShellWithFunctions):
    def quote(self, text: str) -> str:
        return shlex.quote(text)

    def enter(self, word: str) -> str:
        return self._filled("enter.sh", word, f'"${{{MODULE_OWN}-}}"')

    def hold(self, setting: Setting, word: str) -> str:
        name = setting.holder
        keep = f"export {name}; {self.apply(setting)}"
        return f'{name}={word}; if [ -n "${name}" ]; then {keep} else unset {name}; fi;'

    def hold_output(self, setting: Setting, command: str) -> str:
        return self.hold(setting, f'"$({command} || :)"')

    def release(self, setting: Setting) -> str:
        name = setting.holder
        return self.if_succeeds(f'[ -n "${{{name}-}}" ]', f"{self.undo(setting)} unset {name};")

    def unless_set(self, name: str, code: str) -> str:
        return self.if_succeeds(f'[ -z "${{{name}-}}" ]', code)

    def if_succeeds(self, command: str, code: str) -> str:
        return f"if {command}; then {code} fi;"

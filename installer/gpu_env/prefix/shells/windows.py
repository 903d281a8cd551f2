"""Activation for PowerShell and cmd, as the changes to the variables that the shell has now.

Both read our output in a code page that may lack a letter of the user's PATH. So what a variable
already holds is never printed, and only named.
"""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from gpu_env.model.dialects import DIALECTS
from gpu_env.model.prefix_paths import OLD
from gpu_env.prefix.variables import UNDONE

_SEPARATORS = {row.variable: row.separator for row in UNDONE if row.separator}


class ChangingShell(ABC):
    @abstractmethod
    def set(self, name: str, value: str) -> str: ...

    @abstractmethod
    def unset(self, name: str) -> str: ...

    @abstractmethod
    def copy(self, name: str, source: str) -> str: ...

    @abstractmethod
    def prepend(self, name: str, text: str) -> str: ...

    @abstractmethod
    def take_out(self, name: str, entry: str, gap: str) -> str: ...

    @abstractmethod
    def helpers(self) -> list[str]:
        """What else activation defines."""

    def changes(self, before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
        copies: list[str] = []
        others: list[str] = []
        for name, value in after.items():
            twin = name.removeprefix(OLD) if name.startswith(OLD) else OLD + name
            if value == before.get(name):
                continue
            if value == before.get(twin):
                copies.append(self.copy(name, twin))
            else:
                others += self._change(name, before.get(name, ""), value)
        return [*copies, *others, *(self.unset(name) for name in before if name not in after)]

    def _change(self, name: str, old: str, new: str) -> Iterator[str]:
        """A list loses some entries, and gains others at its front."""
        if not (gap := _SEPARATORS.get(name)) or not old:
            yield self.set(name, new)
            return
        gained, lost = new.split(gap), []
        for entry in reversed(old.split(gap)):
            if gained[-1:] == [entry]:
                gained.pop()
            else:
                lost.append(entry)
        if gap.join(gained) == new:
            yield self.set(name, new)
            return
        yield from (self.take_out(name, entry, gap) for entry in lost)
        if gained:
            yield self.prepend(name, gap.join(gained) + gap)


class PowerShell(ChangingShell):
    def _text(self, text: str) -> str:
        """In ASCII, whatever it holds."""
        parts = re.split("([^ -~]+)", text)
        words = [DIALECTS["powershell"].quoted(parts[0])]
        for other, plain in zip(parts[1::2], parts[2::2], strict=True):
            units = memoryview(other.encode("utf-16", "surrogatepass")).cast("H")[1:]
            words += [*(f"[char]{unit}" for unit in units), DIALECTS["powershell"].quoted(plain)]
        return f"({' + '.join(words)})" if words[1:] else words[0]

    def set(self, name: str, value: str) -> str:
        return f"$env:{name} = {self._text(value)};"

    def unset(self, name: str) -> str:
        return f"Remove-Item -ErrorAction Ignore Env:{name};"

    def copy(self, name: str, source: str) -> str:
        return f"$env:{name} = $env:{source};"

    def prepend(self, name: str, text: str) -> str:
        return f"$env:{name} = {self._text(text)} + $env:{name};"

    def take_out(self, name: str, entry: str, gap: str) -> str:
        return f"$env:{name} = ($env:{name}.Split('{gap}') -cne {self._text(entry)}) -join '{gap}';"

    def helpers(self) -> list[str]:
        undo = f"& {self._text(sys.executable)} -P -m gpu_env activate --undo --shell powershell"
        return [f"function global:gpu_env_deactivate {{ {undo} | Out-String | Invoke-Expression }}"]


class Cmd(ChangingShell):
    """A line that `for` runs is not expanded, unless by `call`. No prefix holds `%`, `^` or `=`."""

    def set(self, name: str, value: str) -> str:
        return f'set "{name}={value}"'

    def unset(self, name: str) -> str:
        return self.set(name, "")

    def copy(self, name: str, source: str) -> str:
        return f"call {self.set(name, f'%{source}%')}"

    def prepend(self, name: str, text: str) -> str:
        return f"call {self.set(name, f'{text}%{name}%')}"

    def take_out(self, name: str, entry: str, gap: str) -> str:
        return f"call {self.set(name, f'%{name}:{entry}{gap}=%')}"

    def helpers(self) -> list[str]:
        return []


CHANGING: dict[str, ChangingShell] = {"powershell": PowerShell(), "cmd": Cmd()}

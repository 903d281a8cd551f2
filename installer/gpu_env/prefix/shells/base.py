"""What `variables.enter` does, in the statements that each shell supplies.

The code reads the variables when it runs, so it can be saved to a file and shared. Every statement
ends in `;` and there are no comments, since `eval` may join the lines into one.

Activating takes out what a loaded module of ours has set. Deactivating puts that in again, by the
module's own record, so a module that was unloaded meanwhile does not come back.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from gpu_env.compat.scripts import CHOOSER
from gpu_env.model.prefix_paths import ACTIVE, OLD
from gpu_env.prefix.startup_files import ASK_VENV
from gpu_env.prefix.variables import (
    ASSIGNMENTS,
    COMPAT,
    DEFAULTS,
    OWN_FIRST,
    SPARE,
    STARTUP,
    UNDONE,
    Assignment,
)
from gpu_env.system.templates import fill

# The prefix of the loaded module, the variables that it set, and the folders that it put in front.
MODULE, MODULE_SET, MODULE_OWN = "GPU_ENV_MODULE", "GPU_ENV_MODULE_SET", "GPU_ENV_MODULE_OWN"
HELD_APART = (OWN_FIRST, SPARE, *DEFAULTS)
REPLACED = " ".join(dict.fromkeys(OLD + assignment.variable for assignment in UNDONE))


class Shell(ABC):
    """A `word` is already in the shell's own syntax, and so is a `command`."""

    @abstractmethod
    def quote(self, text: str) -> str: ...

    @abstractmethod
    def variable(self, name: str) -> str:
        """The word for its value."""

    @abstractmethod
    def enter(self, word: str) -> str:
        """Define `gpu_env_deactivate`, leave what is active, and name this prefix as active."""

    @abstractmethod
    def apply(self, assignment: Assignment) -> str: ...

    @abstractmethod
    def undo(self, assignment: Assignment) -> str: ...

    @abstractmethod
    def hold(self, assignment: Assignment, word: str) -> str:
        """Unless the word is empty, put it in the assignment's holder, and apply that."""

    @abstractmethod
    def hold_output(self, assignment: Assignment, command: str) -> str:
        """The same for what a command prints. Its failure is not the shell's."""

    @abstractmethod
    def release(self, assignment: Assignment) -> str:
        """Undo `hold`, if it held anything."""

    @abstractmethod
    def unless_set(self, name: str, code: str) -> str:
        """An empty variable counts as unset."""

    @abstractmethod
    def if_succeeds(self, command: str, code: str) -> str: ...

    def activation(
        self, word: str, assignments: Sequence[Assignment], spare: str | None = None
    ) -> str:
        """`word` is the prefix, and `spare` the start-up folder for one that has none."""
        lines = [self.apply(assignment) for assignment in assignments if not assignment.default]
        if spare:
            lines.append(self.hold(SPARE, self.quote(spare)))
        for assignment in assignments:
            if assignment.default:
                lines.append(
                    self.unless_set(assignment.variable, self.hold(assignment, assignment.default))
                )
        if spare or any(assignment.needs == STARTUP for assignment in assignments):
            prefix = self.variable(ACTIVE)
            folder = self.variable(SPARE.holder) if spare else f"{prefix}/{STARTUP}"
            lines.append(self.hold_output(OWN_FIRST, f"/bin/sh {folder}/{ASK_VENV} {prefix}"))
        return self.enter(word) + "\n".join(lines) + "\n"

    def compat(self, python: str = "") -> str:
        """Follows `activation`, and asks the node on which it runs. `python` is a word."""
        ask = f"/bin/sh {self.in_prefix(CHOOSER)} {self.variable(ACTIVE)} {python}"
        undo, apply = self._compat_statements()
        return f"{undo}\n{self.if_succeeds(ask, apply)}\n"

    def _compat_statements(self) -> tuple[str, str]:
        return self.undo(COMPAT), self.apply(COMPAT)

    def in_prefix(self, path: str) -> str:
        return f"{self.variable(ACTIVE)}/{path}"

    def value(self, assignment: Assignment, holder: str | None = None) -> str:
        before, after = (self.quote(text) if text else "" for text in assignment.around)
        return before + self.variable(holder or assignment.holder) + after


class ShellWithFunctions(Shell):
    """One whose template defines `_gpu_env_set`, `_gpu_env_undo` and `_gpu_env_resume`."""

    def variable(self, name: str) -> str:
        return f'"${name}"'

    def in_prefix(self, path: str) -> str:
        return f'"${ACTIVE}/{path}"'

    def apply(self, assignment: Assignment) -> str:
        return self._call("_gpu_env_set", assignment)

    def undo(self, assignment: Assignment) -> str:
        return self._call("_gpu_env_undo", assignment)

    def _call(self, function: str, assignment: Assignment, holder: str | None = None) -> str:
        value = self.value(assignment, holder)
        return f"{function} {assignment.variable} {value} {self.quote(assignment.separator)};"

    def _resume(self, assignment: Assignment) -> str:
        code = self._call("_gpu_env_resume", assignment, MODULE)
        if not assignment.unless:
            return code
        return self.if_succeeds(f'test ! -e "${MODULE}/{assignment.unless}"', code)

    def _filled(self, template: str, word: str, module_own: str) -> str:
        return fill(
            __file__,
            template,
            PREFIX=word,
            RELEASE=" ".join(map(self.release, HELD_APART)),
            UNDO="\n    ".join(map(self.undo, UNDONE)),
            REPLACED=REPLACED,
            RESUME="\n    ".join(map(self._resume, ASSIGNMENTS)),
            RESUME_OWN=self.hold(OWN_FIRST, module_own),
        )

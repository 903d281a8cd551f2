"""Activation for csh and tcsh, which have no functions."""

from gpu_env.model.dialects import csh_quote
from gpu_env.model.prefix_paths import ACTIVE, OLD
from gpu_env.prefix.shells.base import HELD_APART, MODULE, MODULE_OWN, MODULE_SET, REPLACED, Shell
from gpu_env.prefix.variables import ASSIGNMENTS, OWN_FIRST, UNDONE, Assignment

# csh cannot edit a string, so sh takes $1 out of the list $3, whose separator is $2.
_CUT = (
    "list=$3; list=$2$list$2; "
    'case $list in *"$2$1$2"*) list=${list%%"$2$1$2"*}$2${list#*"$2$1$2"};; esac; '
    'list=${list#"$2"}; list=${list%"$2"}; printf %s "$list"'
)


def _if(condition: str, code: str) -> str:
    # csh expands a whole `if` before it tests, and an unset variable is an error. `eval` waits.
    return f"if ({condition}) eval {csh_quote(code)};"


class Csh(Shell):
    def quote(self, text: str) -> str:
        return csh_quote(text)

    def variable(self, name: str) -> str:
        return f"${{{name}:q}}"

    def enter(self, word: str) -> str:
        # Arguments reach sh unharmed only through an alias.
        cut = f"/bin/sh -c {csh_quote(_CUT)} sh $_gpu_env_arguments:q"
        undo = " ".join([*map(self.release, HELD_APART), *map(self.undo, UNDONE)])
        undo += f" unsetenv {REPLACED};"
        finish = f" unset _gpu_env_arguments; unsetenv {ACTIVE}"
        resume = " ".join([f"setenv {ACTIVE} ${MODULE}:q;", *map(self._resume, ASSIGNMENTS)])
        resume += " " + _if(f"$?{MODULE_OWN}", self.hold(OWN_FIRST, f"${MODULE_OWN}:q"))
        deactivate = f"eval $_gpu_env_undo:q; if ($?{MODULE_SET}) eval $_gpu_env_resume:q"
        leave = f"setenv {ACTIVE} $GPU_ENV:q; setenv {OLD}GPU_ENV $GPU_ENV:q; eval $_gpu_env_undo:q"
        lines = [
            f"alias _gpu_env_cut {csh_quote(cut)};",
            f"set _gpu_env_undo = {csh_quote(undo + finish)};",
            f"set _gpu_env_resume = {csh_quote(resume + finish)};",
            f"alias gpu_env_deactivate {csh_quote(_if(f'$?{ACTIVE}', deactivate)[:-1])};",
            _if(f"$?{ACTIVE}", "eval $_gpu_env_undo:q"),
            _if("$?GPU_ENV", _if("x$GPU_ENV:q =~ x/*", leave)),
            f"setenv {ACTIVE} {word};",
        ]
        return "\n".join(lines) + "\n"

    def apply(self, assignment: Assignment) -> str:
        name, value = assignment.variable, self.value(assignment)
        known = f"setenv {OLD}{name} ${name}:q; setenv {name} {value}"
        if assignment.separator:
            rest = f"{csh_quote(assignment.separator)}${name}:q"
            known = (
                f"if (x${name}:q != x) setenv {name} {value}{rest}; "
                f"if (x${name}:q == x) setenv {OLD}{name}; "
                f"if (x${name}:q == x) setenv {name} {value}"
            )
        return f"{_if(f'$?{name}', known)} if ($?{name} == 0) setenv {name} {value};"

    def undo(self, assignment: Assignment) -> str:
        name, value = assignment.variable, self.value(assignment)
        steps = [_if(f"$?{name}", f"if (x${name}:q == x{value}) unsetenv {name}")]
        if assignment.separator:
            arguments = f"({value} {csh_quote(assignment.separator)} ${name}:q)"
            cut = f'set _gpu_env_arguments = {arguments}; setenv {name} "`_gpu_env_cut`"'
            steps.append(_if(f"$?{name}", cut))
        restore = f"setenv {name} ${OLD}{name}:q; unsetenv {OLD}{name}"
        return " ".join([*steps, _if(f"$?{name} == 0 && $?{OLD}{name}", restore)])

    def hold(self, assignment: Assignment, word: str) -> str:
        name = assignment.holder
        keep = f"setenv {name} {word}; if (x${name}:q == x) unsetenv {name};"
        return f"{keep} {_if(f'$?{name}', self.apply(assignment))}"

    def hold_output(self, assignment: Assignment, command: str) -> str:
        hold = self.hold(assignment, '"`_gpu_env_ask`"')
        return f"alias _gpu_env_ask {csh_quote(command)};\n{hold}"

    def release(self, assignment: Assignment) -> str:
        return _if(
            f"$?{assignment.holder}", f"{self.undo(assignment)} unsetenv {assignment.holder}"
        )

    def unless_set(self, name: str, code: str) -> str:
        if_empty = _if(f"$?{name}", _if(f"x${name}:q == x", code))
        return f"{if_empty}\n{_if(f'$?{name} == 0', code)}"

    def if_succeeds(self, command: str, code: str) -> str:
        return f"{command} && eval {csh_quote(code)} || :;"

    def _resume(self, assignment: Assignment) -> str:
        name = assignment.variable
        was_set = f":${{{MODULE_SET}}}: =~ *:{name}:*"
        if not assignment.separator:
            return _if(f"{was_set} && $?{name} == 0", self.apply(assignment))
        was_set += f" && -e {self.in_prefix(assignment.needs)}"
        if assignment.unless:
            was_set += f" && ! -e {self.in_prefix(assignment.unless)}"
        return _if(
            was_set, f"{self.undo(assignment)} {self.apply(assignment)} unsetenv {OLD}{name}"
        )

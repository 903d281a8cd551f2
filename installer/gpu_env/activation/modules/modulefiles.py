"""The text of the modulefiles: the templates, filled with quoted data."""

import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from gpu_env.activation.auto import candidates, tiers
from gpu_env.activation.modules.naming import OWN, OWN_NAMING, Naming
from gpu_env.activation.owned import STAMP
from gpu_env.compat import COMPAT
from gpu_env.model.environment import Environment
from gpu_env.model.versions import major
from gpu_env.prefix.shells.scripts import CUT_FILE_CHECK
from gpu_env.prefix.startup_files import startup_files
from gpu_env.prefix.variables import ASSIGNMENTS, DEFAULTS, spare_startup
from gpu_env.system import templates
from gpu_env.vendors.nvidia import architectures
from gpu_env.vendors.nvidia.drivers import cuda_for_driver
from gpu_env.vendors.nvidia.gpu_names import name_rows

LUA, TCL, GUARDS = "lua", "tcl", "guards"
AUTO, CHOOSER = "auto", ".auto.sh"
AUTO_FILES = (
    *(f"{LUA}/{{}}/{name}" for name in (".modulerc.lua", f"{AUTO}.lua", CHOOSER)),
    *(f"{TCL}/{{}}/{name}" for name in (".modulerc", AUTO, CHOOSER)),
)
"""With `{}` for the family."""
_CONFLICTS = ("cuda", "CUDA", "cudnn", "cuDNN")
_BRANCHES = range(300, 2000)


def modulefiles(
    environments: Sequence[Environment], default: Environment, naming: Naming = OWN_NAMING
) -> dict[str, str]:
    """Every file, by its path in the modules' folder."""
    files: dict[str, str] = {}
    family = naming.family
    for environment in environments:
        plan = environment.plan
        whatis = f"{plan.kind}: CUDA {plan.cuda}" if plan.cuda else f"{plan.kind}: OpenCL"
        contents = [f"  {name} {version}" for name, version in plan.versions.items()]
        text = "\n".join([f"{whatis}, in {environment.prefix}", *contents])
        files |= _both_forms(family, naming.version(environment), environment, whatis, text)
    files |= auto_files(environments, default, family)
    if any(spare_startup(str(environment.prefix)) for environment in environments):
        files |= {path: f"# {STAMP}\n{text}" for path, text in startup_files("python").items()}
    guard = _fill("guard.lua", FAMILY=_lua_quote(family))
    return files | {f"{GUARDS}/{name}/.gpu-env.lua": guard for name in _rivals(family)}


def auto_files(
    environments: Sequence[Environment], default: Environment, family: str
) -> dict[str, str]:
    whatis = "The environment that fits the node that loads it"
    text = (
        f"{whatis}, among: {', '.join(environment.name for environment in environments)}.\n"
        f"A node with no NVIDIA GPU gets {default.name}.\n"
        "A job inherits the login node's choice, so begin a job script with:\n"
        f"  module unload {family}\n"
        f"  module load {family}/auto"
    )
    files = _both_forms(family, AUTO, default, whatis, text)
    lua, tcl = f"{LUA}/{family}", f"{TCL}/{family}"
    files[f"{lua}/{CHOOSER}"] = files[f"{tcl}/{CHOOSER}"] = _chooser(environments, default)
    if family == OWN:  # Under any other name, the site may have a default already.
        files[f"{lua}/.modulerc.lua"] = f'-- {STAMP}\nmodule_version("{OWN}/auto", "default")\n'
        files[f"{tcl}/.modulerc"] = f"#%Module1.0\n# {STAMP}\nmodule-version {OWN}/auto default\n"
    return files


def _rivals(family: str) -> list[str]:
    return [name for name in (*_CONFLICTS, OWN) if name != family]


def _both_forms(
    family: str, name: str, environment: Environment, whatis: str, text: str
) -> dict[str, str]:
    def fill(template: str, quote: Callable[[str], str], gap: str, row: str) -> str:
        rows = [(s.variable, *s.around, s.needs, s.separator, s.unless) for s in ASSIGNMENTS]
        defaults = [(s.variable, s.default, s.needs) for s in DEFAULTS]
        return _fill(
            template,
            PREFIX=quote(str(environment.prefix)),
            AUTOMATIC="true" if name == AUTO else "false",
            ASSIGNMENTS="\n".join(row % gap.join(map(quote, cells)) for cells in rows),
            DEFAULTS="\n".join(row % gap.join(map(quote, cells)) for cells in defaults),
            CUT_FILE_CHECK=quote(CUT_FILE_CHECK),
            PYTHON=quote(sys.executable),
            HELP=quote(text),
            WHATIS=quote(whatis),
            FAMILY=family,
            CONFLICTS=gap.join(map(quote, _rivals(family))),
        )

    return {
        f"{LUA}/{family}/{name}.lua": fill("module.lua", _lua_quote, ", ", "  {%s},"),
        f"{TCL}/{family}/{name}": fill("module.tcl", _tcl_quote, " ", "  %s"),
    }


def _lua_quote(text: str) -> str:
    return '"' + re.sub(r'["\\\n\r]', r"\\\g<0>", text) + '"'


def _tcl_quote(text: str) -> str:
    return '"' + re.sub(r'["\\$\[\]{}]', r"\\\g<0>", text) + '"'


def _chooser(environments: Sequence[Environment], default: Environment) -> str:
    return _fill(
        "auto.sh",
        DEFAULT_PREFIX=shlex.quote(str(default.prefix)),
        PYTHON=shlex.quote(sys.executable),
        DEFAULT_NAME=shlex.quote(default.name),
        MODELS="\n".join(f"{arch} {start}" for start, arch in name_rows().items()),
        BRANCHES="\n".join(_branch_rows()),
        CANDIDATES="\n".join(map(shlex.join, _candidate_rows(environments))),
    )


def _candidate_rows(environments: Sequence[Environment]) -> Iterator[list[str]]:
    for tier in tiers(environments):
        yield from map(_consider, tier)
        yield ["settle"]
    for environment in candidates(environments, "opencl"):
        yield ["consider_opencl", str(environment.prefix), environment.name]


def _consider(environment: Environment) -> list[str]:
    plan, support = environment.plan, environment.plan.support
    compat = plan.versions.get(COMPAT)
    return [
        *("consider", str(environment.prefix), environment.name, plan.cuda or "0"),
        *(plan.platform, support.glibc or "", support.min_driver or ""),
        " ".join(_every_arch(support.archs)),
        *((compat, cuda_for_driver(compat) or "") if compat else ()),
    ]


def _every_arch(archs: Sequence[str]) -> list[str]:
    """With the capabilities that we have not heard of, where they count as one of these."""
    possible = [f"{arch}.{minor}" for arch in sorted(set(map(major, archs))) for minor in range(10)]
    return [arch for arch in possible if architectures.includes(archs, arch)]


def _branch_rows() -> Iterator[str]:
    """The first driver branch of each CUDA, oldest first."""
    for cuda, branches in groupby(_BRANCHES, lambda branch: cuda_for_driver(str(branch))):
        if cuda:
            yield f"{next(branches)} {cuda}"


def _fill(template: str, **values: str) -> str:
    return templates.fill(__file__, template, STAMP=STAMP, **values)

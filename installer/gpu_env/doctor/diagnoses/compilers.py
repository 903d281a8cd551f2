"""XLA, Numba and CuPy compile as they run, and need more of a toolkit than its libraries."""

import re
from collections.abc import Iterator, Mapping

from gpu_env.doctor.diagnoses import environment_fixes, toolkit_fixes
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.model.finding import Finding
from gpu_env.model.program import Program
from gpu_env.model.steps import Set, Steps, can_be_pasted
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS, has
from gpu_env.model.wording import listed
from gpu_env.programs.compilers import COMPILERS, Compiler, compilers_among
from gpu_env.toolchain.choice import why_gcc

ID = "compiler-data-missing"
_SYSTEM_TOOLKITS = {LINUX: ["/usr/local/cuda"], WINDOWS: []}[SYSTEM]
_DATA_DIR = re.compile(r"""--xla_gpu_cuda_data_dir=(?:"([^"]*)"|'([^']*)'|(\S+))""")


def named_toolkits(environ: Mapping[str, str]) -> dict[str, str]:
    """The folder that each variable sends a compiler to."""
    named = {name: environ.get(name) for compiler in COMPILERS for name in compiler.variables}
    named["XLA_FLAGS"] = "".join([(), *_DATA_DIR.findall(named["XLA_FLAGS"] or "")][-1])
    return {name: folder for name, folder in named.items() if folder}


def own_toolkits(program: Program) -> list[str]:
    """The folders in which a program's packages look by themselves."""
    wheels = [f"{site_dir}/nvidia" for site_dir in program.site_dirs]
    return [*wheels, *filter(None, (program.environment, program.linked))]


def toolkit_folders(environ: Mapping[str, str], programs: tuple[Program, ...]) -> set[str]:
    own = (folder for program in programs for folder in own_toolkits(program))
    return {*_SYSTEM_TOOLKITS, *named_toolkits(environ).values(), *own}


def with_nvcc(evidence: Evidence, program: Program) -> Steps:
    command = environment_fixes.install(evidence, program, [], ("--with", "nvcc"))
    # Activation puts its flag first, and XLA believes the last.
    flags, dropped = _DATA_DIR.subn("", evidence.environ.get("XLA_FLAGS", ""))
    if dropped and can_be_pasted(command):
        return Set("XLA_FLAGS", flags.strip()), *command
    return command


def misled_xla(evidence: Evidence) -> Iterator[Finding]:
    named = named_toolkits(evidence.environ)
    for variable in ("XLA_FLAGS", "CUDA_ROOT"):
        if (folder := named.get(variable)) and "libdevice" not in evidence.toolkits[folder]:
            summary = f"{variable} sends XLA to {folder}, which has no nvvm/libdevice"
            fix = with_nvcc(evidence, Program("", "host"))
            yield Finding(ID, "warn", summary, fix)
            return


def lacking_pieces(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        for compiler in compilers_among(program.packages) if program.site_dirs else ():
            folders = _folders(evidence, program, compiler)
            held = {piece for folder in folders for piece in evidence.toolkits[folder]}
            if lacking := [piece for piece in compiler.pieces if piece not in held]:
                summary = (
                    f"{compiler.title} in {program.path} needs {listed(lacking)} to compile for "
                    f"the GPU, and finds none in {listed(dict.fromkeys(folders), 'or')}"
                )
                yield Finding(ID, "warn", summary, with_nvcc(evidence, program))


def unfit_gcc(evidence: Evidence) -> Iterator[Finding]:
    tools = evidence.tools if has("compiler") else None
    if tools and tools.nvcc_cuda and (why := why_gcc(tools.nvcc_cuda, [], tools.builder)):
        fix = toolkit_fixes.compiler(evidence, evidence.host, tools.nvcc_cuda, ["gcc"])
        yield Finding("host-compiler", "warn", f"{tools.nvcc} cannot build: {why}", fix)


DIAGNOSES = (misled_xla, lacking_pieces, unfit_gcc)


def _folders(evidence: Evidence, program: Program, compiler: Compiler) -> list[str]:
    named = named_toolkits(evidence.environ)
    told = [named[variable] for variable in compiler.variables if variable in named]
    return [*own_toolkits(program), *(told[:1] or _SYSTEM_TOOLKITS)]

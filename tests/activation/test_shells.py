"""Each shell's code does what `run` does, and undoes it exactly."""

import pytest

from gpu_env.model.prefix_paths import POCL_CONFIG
from gpu_env.prefix.shells import activation_code
from gpu_env.prefix.shells.scripts import prefix_scripts
from gpu_env.prefix.variables import ASSIGNMENTS, activated, assignments_of
from tests.support.shells import SHELLS, assign, evaluate, run_steps

FULL = ["version.txt", "lib/l.so", "include/h.h", "bin/nvcc", "nvvm/libdevice/libdevice.10.bc"]
FULL += ["etc/python/ask-venv.sh", "lib/stubs/libcuda.so"]
FULL += ["lib/for-linker/l.so", "lib/pkgconfig/l.pc"]
SMALL = ["lib/l.so", "etc/OpenCL/vendors/pocl.icd"]
VARIABLES = [assignment.variable for assignment in ASSIGNMENTS if assignment.variable != "PATH"]
STARTS = {
    "unset": {},
    "empty": dict.fromkeys(VARIABLES, ""),
    "set": dict.fromkeys(VARIABLES, '-it\'s  `a` $b "c" *!x:/two/:/two/'),
}
HOSTILE = "a  b'c\"d`touch owned`\\e!f*[g]{h,i}#é&(j)"

every_shell = pytest.mark.parametrize("shell", SHELLS)


def make_prefix(prefix, files):
    for name in files:
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    return str(prefix)


def activate(shell, folder, name, prefix):
    (folder / name).write_text(activation_code(shell, prefix, assignments_of(prefix)))
    return evaluate(shell, f"/bin/cat {name}")


@every_shell
@pytest.mark.parametrize("start", STARTS)
def test_activating_again_or_over_another_leaves_one_and_deactivating_none(tmp_path, shell, start):
    first = make_prefix(tmp_path / HOSTILE, FULL)
    second = make_prefix(tmp_path / "second", SMALL)
    enter_first, enter_second = (
        activate(shell, tmp_path, "one", first),
        activate(shell, tmp_path, "two", second),
    )
    steps = [enter_first, enter_first, enter_second, "gpu_env_deactivate", "gpu_env_deactivate"]

    session = run_steps(shell, steps, tmp_path, STARTS[start])

    before, once, twice, other, after, again = session.states
    assert once == twice == activated(first, before)
    assert other == activated(second, before) == activated(second, once)
    assert before == after == again
    assert not session.err and not (tmp_path / "owned").exists()


@every_shell
def test_deactivating_keeps_what_the_user_changed_meanwhile(tmp_path, shell):
    prefix = make_prefix(tmp_path / "it's here", FULL)
    steps = [
        activate(shell, tmp_path, "one", prefix),
        assign(shell, "PATH", "/venv/bin:$PATH"),
        assign(shell, "CPATH", "/only"),
        assign(shell, "CUDA_HOME", "/mine"),
        "gpu_env_deactivate",
    ]
    before, *_, after = run_steps(shell, steps, tmp_path, {"CUDA_HOME": "/old"}).states
    changes = {"PATH": "/venv/bin:/usr/bin:/bin", "CPATH": "/only", "CUDA_HOME": "/mine"}
    assert after == before | changes


@pytest.mark.parametrize(
    ("shell", "line"), [("bash", "eval $(cat one)"), ("tcsh", "source one"), ("sh", ". ./one")]
)
def test_other_ways_to_run_the_code(tmp_path, shell, line):
    prefix = make_prefix(tmp_path / "prefix", FULL)
    activate(shell, tmp_path, "one", prefix)
    before, inside = run_steps(shell, [line], tmp_path, {}).states
    assert inside == activated(prefix, before)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize("files", [FULL, SMALL])
def test_the_scripts_in_a_prefix_find_its_stable_path(tmp_path, shell, files):
    make_prefix(tmp_path / "generation", files)
    stable = tmp_path / "it's stable"
    stable.symlink_to("generation")
    (stable / "gpu-env.json").write_text("{}")
    scripts = prefix_scripts(files)
    for name, text in scripts.items():
        (stable / name).write_text(text)
    source = f'''source "./it's stable/activate.{"fish" if shell == "fish" else "sh"}"'''

    before, inside, after = run_steps(shell, [source, "gpu_env_deactivate"], tmp_path, {}).states

    assert inside == activated(str(stable), before)
    assert after == before


def test_a_plain_sh_is_told_that_it_cannot_find_the_prefix(tmp_path):
    (tmp_path / "activate.sh").write_text(prefix_scripts(FULL)["activate.sh"])
    session = run_steps("sh", ["set +e; . ./activate.sh"], tmp_path, {})
    assert "needs bash or zsh" in session.err
    assert session.states[0] == session.states[1]


def test_only_what_the_prefix_can_serve_is_set_and_no_list_gains_an_empty_element(tmp_path):
    full, small = make_prefix(tmp_path / "full", FULL), make_prefix(tmp_path / "small", SMALL)
    start = {"PATH": "/bin", "LD_LIBRARY_PATH": "", "XLA_FLAGS": "--mine"}

    def public(prefix):
        return {k: v for k, v in activated(prefix, start).items() if not k.startswith("GPU_ENV_")}

    homes = ["GPU_ENV", "CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDA_ROOT"]
    assert public(full) == dict.fromkeys(homes, full) | {
        "CUDACXX": f"{full}/bin/nvcc",
        "PATH": f"{full}/bin:/bin",
        "LD_LIBRARY_PATH": f"{full}/lib",
        "LIBRARY_PATH": f"{full}/lib/stubs:{full}/lib/for-linker",
        "PKG_CONFIG_PATH": f"{full}/lib/pkgconfig",
        "LD_RUN_PATH": f"{full}/lib",
        "CPATH": f"{full}/include",
        "PYTHONPATH": f"{full}/etc/python",
        "XLA_FLAGS": f'--xla_gpu_cuda_data_dir="{full}" --mine',
    }
    assert public(small) == start | {
        "GPU_ENV": small,
        "OCL_ICD_FILENAMES": f"{small}/etc/OpenCL/none",
        "OCL_ICD_VENDORS": f"{small}/etc/OpenCL/vendors/",
        "LD_LIBRARY_PATH": f"{small}/lib",
        "LIBRARY_PATH": f"{small}/lib",
    }


@every_shell
@pytest.mark.parametrize("own", [None, "", "loops", "cbs"])
def test_pocls_method_yields_to_the_users_own(tmp_path, shell, own):
    name = "POCL_WORK_GROUP_METHOD"
    cpu, other = make_prefix(tmp_path / "cpu", [POCL_CONFIG]), make_prefix(tmp_path / "b", SMALL)
    enter_first, enter_second = (
        activate(shell, tmp_path, "one", cpu),
        activate(shell, tmp_path, "two", other),
    )
    steps = [enter_first, enter_first, enter_second, enter_first, "gpu_env_deactivate"]

    session = run_steps(shell, steps, tmp_path, {} if own is None else {name: own})

    before, once, twice, elsewhere, _, after = session.states
    assert once == twice == activated(cpu, before) and once[name] == (own or "cbs")
    assert elsewhere == activated(other, once) and elsewhere.get(name) == own
    assert after == before and not session.err


@every_shell
def test_activating_takes_out_a_loaded_module_and_deactivating_puts_it_back(tmp_path, shell):
    module, other = make_prefix(tmp_path / "it's", FULL), make_prefix(tmp_path / "other", SMALL)
    loaded = activated(module, {"PATH": "/usr/bin:/bin", "CPATH": "/mine"})
    del loaded["GPU_ENV_ACTIVE"]
    names = ":".join(assignment.variable for assignment in assignments_of(module))
    loaded |= {"GPU_ENV_MODULE": module, "GPU_ENV_MODULE_SET": names}
    step = activate(shell, tmp_path, "one", other)

    session = run_steps(shell, [step, step, *["gpu_env_deactivate"] * 2], tmp_path, loaded)

    before, once, twice, after, again = session.states
    assert once == twice == activated(other, before)
    assert "CUDACXX" not in once and once["LD_LIBRARY_PATH"] == f"{other}/lib"
    assert before == after == again and not session.err

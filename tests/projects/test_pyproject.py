"""pyproject.toml, with uv's tables."""

import itertools

import pytest
from packaging.markers import Marker

from gpu_env.model.project import GpuExtra
from gpu_env.programs.declared import conditions

FILE = "pyproject.toml"
HEAD = '[project]\nname = "demo"\n'
BUILT = "[build-system]\nrequires = []\n"


def index(name):
    return f'[[tool.uv.index]]\nname = "{name}"\nurl = "https://h/{name}"\nexplicit = true\n'


def test_extras_that_refer_to_each_other(clone):
    text = """dependencies = ["a", "b; extra == 'all' and os_name == 'posix'"]
        [project.optional-dependencies]
        all = ["Demo[Deep_Nets]; python_version > '3.9'"]
        deep-nets = ["torch", "demo[all]"]
        """
    assert clone.lines({FILE: HEAD + text}) == ["a"]
    expected = ["a", 'b; os_name == "posix"', 'torch; python_version > "3.9"']
    assert clone.lines(extras=["ALL"]) == expected
    assert "the extras all and deep-nets" in clone.error(extras=["gpu"])


def test_default_groups(clone):
    text = """dependencies = ["a"]
        [dependency-groups]
        dev = ["b", {include-group = "test"}]
        test = ["c", {include-group = "dev"}]
        docs = ["d"]
        [tool.uv]
        dev-dependencies = ["e"]
        """
    assert clone.lines({FILE: HEAD + text}) == ["a", "b", "c", "e"]
    assert clone.lines({FILE: HEAD + text + 'default-groups = ["docs"]'}) == ["a", "d"]


def test_dynamic_dependencies(clone):
    text = HEAD + 'dynamic = ["dependencies"]\n' + BUILT
    project = clone.read({FILE: text})
    assert not project.direct[0].flattened and "dynamic" in project.notes[0]
    text += '[tool.setuptools.dynamic]\ndependencies = {file = "base.txt"}'
    assert clone.lines({FILE: text, "base.txt": "torch"}) == ["torch"]
    (itself,) = clone.read().direct
    assert (itself.name, itself.editable, itself.flattened) == ("demo", True, True)


def test_a_branch_for_each_source_and_for_none(clone):
    text = """dependencies = ["Torch>=2", "a[x]"]
        [tool.uv.sources]
        torch = [{
            index = "cu128",
            marker = "sys_platform == 'linux' and python_version >= '3.10'",
        }]
        a = {git = "https://h/a", tag = "v1", subdirectory = "s"}
        """
    assert clone.lines({FILE: HEAD + text + index("cu128")}) == [
        'Torch>=2; sys_platform == "linux" and python_version >= "3.10" https://h/cu128',
        'Torch>=2; sys_platform != "linux" or python_version < "3.10"',
    ]
    (direct,) = clone.read().direct
    assert (direct.location, direct.extras) == ("git+https://h/a@v1#subdirectory=s", ("x",))


@pytest.mark.parametrize(
    "text",
    [
        "python_version ~= '3.10' and os_name == 'posix' or 'n' in os_name",
        "(python_version < '3.10' or os_name != 'nt') and python_full_version ~= '3.11.0'",
    ],
)
def test_a_negated_marker_holds_exactly_where_the_marker_does_not(text):
    for python, system in itertools.product(["3.9", "3.11", "3.12", "4.0"], ["posix", "nt"]):
        values = {"python_version": python, "python_full_version": f"{python}.2", "os_name": system}
        assert conditions.negated(Marker(text)).evaluate(values) != Marker(text).evaluate(values)


def with_extras(**indexes):
    extras = "".join(f'{name} = ["torch"]\n' for name in indexes)
    sources = ", ".join(f'{{index = "{i}", extra = "{name}"}}' for name, i in indexes.items() if i)
    text = (
        f"{HEAD}[project.optional-dependencies]\n{extras}[tool.uv.sources]\ntorch = [{sources}]\n"
    )
    return {FILE: text + "".join(map(index, filter(None, indexes.values())))}


@pytest.mark.parametrize(
    ("indexes", "taken", "choice"),
    [
        ({"cpu": "cpu", "gpu": "cu128"}, ("gpu",), ()),
        ({"cpu": "", "cuda": "", "rocm": ""}, ("cuda",), ()),
        ({"laptop": "cpu", "server": "cu126"}, ("server",), ()),
        ({"cu126": "", "new": "cu130"}, (), (GpuExtra("cu126", "12.6"), GpuExtra("new", "13.0"))),
        ({"gpu": "", "docs": ""}, (), ()),
    ],
)
def test_the_gpus_extra(clone, indexes, taken, choice):
    project = clone.read(with_extras(**indexes))
    assert (project.extras, project.gpu_extras) == (taken, choice)
    assert choice or "--extra" in project.notes[0]


def test_a_named_extra_is_obeyed(clone):
    text = with_extras(cpu="cpu", gpu="cu128")[FILE]
    text += '[tool.uv]\nconflicts = [[{extra = "cpu"}, {extra = "gpu"}]]'
    assert clone.lines({FILE: text}, extras=["cpu"]) == ["torch https://h/cpu"]
    assert "conflict" in clone.error(extras=["cpu", "gpu"])


WORKSPACE = {
    FILE: HEAD
    + """dependencies = ["core[fast]; os_name == 'posix'", "tool"]
    [tool.uv]
    constraint-dependencies = ["numpy<2"]
    override-dependencies = ["six==1.16"]
    no-build-isolation-package = ["flash-attn"]
    workspace = {members = ["libs/*"]}
    [tool.uv.sources]
    core = {workspace = true}
    tool = {path = "tool", package = false}
    torch = {index = "cu126"}
    """
    + index("cu126"),
    "libs/core/pyproject.toml": """[project]
    name = "core"
    dependencies = ["torch"]
    optional-dependencies = {fast = ["triton"], slow = ["sympy"]}
    [dependency-groups]
    dev = ["pytest"]""",
    "libs/other/pyproject.toml": '[project]\nname = "other"\ndependencies = ["rich"]',
    "tool/pyproject.toml": '[project]\nname = "tool"\ndependencies = ["click"]',
}


def test_a_workspace_is_flattened(clone):
    on = 'os_name == "posix"'
    assert clone.lines(WORKSPACE) == [f"torch; {on} https://h/cu126", f"triton; {on}", "click"]
    project = clone.read()
    assert [(d.name, d.editable, d.flattened) for d in project.direct] == [("core", True, True)]
    assert list(map(str, project.constraints + project.overrides)) == ["numpy<2", "six==1.16"]
    assert project.uv_options == {"no-build-isolation-package": ["flash-attn"]}


def test_a_member_takes_its_roots_sources(clone):
    assert clone.lines(WORKSPACE, "libs/core") == ["torch https://h/cu126", "pytest"]


def test_a_root_without_a_project_stands_for_every_member(clone):
    files = WORKSPACE | {FILE: '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/core"]'}
    assert clone.lines(files) == ["rich"]


def test_a_requirements_file_leads_into_the_project(clone):
    files = WORKSPACE | {"dev.txt": "-e libs/core[slow]"}
    assert clone.lines(files, "dev.txt") == ["torch https://h/cu126", "sympy"]


def test_uv_toml_replaces_the_settings(clone):
    text = HEAD + 'dependencies = ["a"]\n[tool.uv]\nprerelease = "allow"'
    beside = 'exclude-newer = "2025-01-01"\n[[index]]\nurl = "https://h/s"\ndefault = true'
    project = clone.read({FILE: text, "uv.toml": beside})
    assert project.uv_options == {"exclude-newer": "2025-01-01"}
    assert [(i.role, i.file.name) for i in project.indexes] == [("default", "uv.toml")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('dependencies = ["a"\nb', "line 4"),
        ('dependencies = "torch"', "`project.dependencies` must be a list"),
        ('dependencies = ["a b @ https://u:s3cret@h"]', "not a requirement"),
        ('dependencies = ["a"]\nrequires-python = "3.11"', "not a range"),
        ('dependencies = ["a"]\n[tool.uv.sources]\na = {index = "b"}', "no index is called"),
        ('dependencies = ["a"]\n[tool.uv.sources]\na = {workspace = true}', "no member"),
        pytest.param(
            f'dependencies = ["a"]\n[tool.uv.config-settings{".a" * 990}]', "32 levels", id="deep"
        ),
    ],
)
def test_faults(clone, text, words):
    message = clone.error({FILE: HEAD + text})
    assert FILE in message and words in message and "s3cret" not in message

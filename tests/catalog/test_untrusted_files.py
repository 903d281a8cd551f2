"""Manifests and lock files as people break them."""

import tomllib
from contextlib import suppress

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_env.catalog.lock_file import lock_text, read_lock
from gpu_env.catalog.manifest_file import read_manifest
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Requirements
from gpu_env.resolver import fit
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.survey import survey
from tests.support.hosts import host

SHA256, PAYLOAD = "a" * 64, "b" * 64
FILENAME = "nvidia_cudnn_cu12-9.1-py3-none-manylinux_2_27_x86_64.whl"
MANIFEST = f"""format = 1
kind = "site"
cuda = "12.4"
archs = ["7.0", "8.0"]
default = ["cudnn"]
min-driver = {{ linux = "525.60.13" }}

[[wheels]]
component = "cudnn"
filename = "{FILENAME}"
sha256 = "{SHA256}"
size = 10
payload = "{PAYLOAD}"
unpacked-size = 20
libraries = ["libcudnn.so.9"]
requires = []
only-archs = ["8.0"]
min-driver = "550"
"""
HOST = host("550.1", "8.0")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("untrusted") / "given.toml"


@pytest.fixture(scope="module")
def formats(path):
    """By format: a good text, and the function that reads it."""
    path.write_text(MANIFEST)
    needs = Requirements(aliases={"libcudnn-abc.so.9": "libcudnn.so.9"}, with_default=True)
    plan = resolve({"site": read_manifest(path)}, [HOST], Choice("site"), needs)
    lock = lock_text(plan, {plan.wheels[0]: f"https://example.org/{FILENAME}"})
    return {"manifest": (MANIFEST, read_manifest), "lock": (lock, read_lock)}


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("manifest", "format = 1", "", "`format` is missing"),
        ("manifest", "format = 1", "format = 3\nnew = 1", "`format` is 3"),
        ("manifest", '"site"', '"../site"', "`kind` must be"),
        ("manifest", '"site"', '"auto"', "`kind` must be"),
        ("manifest", '"site"', '"site\\n"', "`kind` must be"),
        ("manifest", '"12.4"', "12.4", "`cuda` must be a release in quotes"),
        ("manifest", '"7.0"', '"sm_70"', "`archs[0]` must be"),
        ("manifest", "archs = [", "arch = [", "`arch` is not known; did you mean `archs`?"),
        ("manifest", '["cudnn"]', '["cublas"]', "`default` names cublas"),
        ("manifest", "linux =", "Linux =", "`min-driver.Linux` is not known; did you mean"),
        ("manifest", "only-archs", "arch", "`wheels[0].arch` is not known; did you mean `only-"),
        ("manifest", 'min-driver = "', 'MIN_DRIVER = "', "did you mean `min-driver`?"),
        ("lock", "glibc =", "glbic =", "`tool.gpu-env.glbic` is not known; did you mean `glibc`?"),
        ("manifest", FILENAME, f"../{FILENAME}", "`wheels[0].filename` must be"),
        ("manifest", ".whl", ".zip", "`wheels[0].filename` is not the name of a wheel"),
        ("manifest", "x86_64", "ppc64le", "`wheels[0].filename` is tagged for no platform"),
        ("manifest", SHA256, SHA256[1:], "`wheels[0].sha256` must be 64 hexadecimal"),
        ("manifest", PAYLOAD, "../" + PAYLOAD[3:], "`wheels[0].payload` must be"),
        ("manifest", "size = 10", "size = -1", "`wheels[0].size` must be"),
        ("manifest", "size = 10", "size = true", "`wheels[0].size` must be"),
        ("manifest", "size = 10", "size = 0x" + "f" * 9000, "a huge number"),
        ("manifest", '"libcudnn', '"/libcudnn', "`wheels[0].libraries[0]` must be"),
        ("manifest", "requires = []", 'requires = ["x"]', "`wheels[0].requires` names x"),
        ("manifest", '"site"', '"site', "line 2"),
        ("manifest", "[]", "[" * 500 + "]" * 500, "400 levels"),
        ("manifest", "[]", '["]",' * 5000, "400 levels"),
        ("manifest", "requires", "a." * 100_000 + "a", "1000 parts"),
        ("manifest", "[]", "[]" + "\n" * 1_000_000, "larger than"),
        ("lock", '"1.0"', '"2.0"', "`lock-version` must be"),
        ("lock", "tool.gpu-env", "tool.other", "`tool.gpu-env` is missing"),
        ("lock", "format = 2", "format = 3", "`tool.gpu-env.format` is 3"),
        ("lock", '"site"', '"/site"', "`tool.gpu-env.kind` must be"),
        ("lock", '"linux-x86_64"', '"linux-aarch64"', "not for linux-aarch64"),
        ("lock", SHA256, "zz", "`packages[0].wheels[0].hashes.sha256` must be"),
        ("lock", 'filename = "n', 'filename = "x', "not under `packages`"),
        ("lock", '"libcudnn-abc', '"../libcudnn-abc', "`tool.gpu-env.aliases` holds"),
        ("lock", '" = "libcudnn', '" = "/libcudnn', "`tool.gpu-env.aliases.libcudnn-abc.so.9`"),
    ],
    ids=lambda value: value[:24],
)
def test_an_error_names_the_file_and_the_key(formats, path, name, old, new, cause):
    text, read = formats[name]
    path.write_text(text.replace(old, new))
    with pytest.raises(InputError) as refused:
        read(path)
    assert str(path) in refused.value.message
    assert cause in refused.value.cause


@pytest.mark.parametrize("name", ["manifest", "lock"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(formats, path, name, encoding):
    text, read = formats[name]
    path.write_text(text)
    clean = read(path)
    path.write_text(text.replace(SHA256, SHA256.upper()), encoding=encoding, newline="\r\n")
    assert read(path) == clean


@pytest.mark.parametrize("name", ["manifest", "lock"])
def test_keys_that_a_later_release_adds_are_ignored(formats, path, name):
    text, read = formats[name]
    path.write_text(text)
    clean = read(path)
    for known in ("kind =", "component ="):
        text = text.replace(known, f"comment = 1\n{known}")
    text = text.replace("linux =", 'mac = "1", linux =')
    path.write_text(text)
    assert read(path) == clean


def use(name, path):
    """Whatever is accepted must be safe for all that follows."""
    with suppress(InputError, NoFitError):
        if name == "lock":
            plan = read_lock(path)
        else:
            manifest = read_manifest(path)
            survey({manifest.kind: manifest}, [HOST])
            plan = resolve({manifest.kind: manifest}, [HOST], Choice(manifest.kind, force=True))
        fit.misfit(plan, HOST)
        fit.cautions(plan, [HOST, host("535.1", None)])
        parts = [plan.kind, *plan.aliases, *plan.aliases.values()]
        parts += [
            part for w in plan.wheels for part in (w.name, w.filename, w.payload, *w.libraries)
        ]
        assert not any("/" in part or part.startswith(".") or not part for part in parts)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


scalars = st.one_of(
    st.sampled_from(["", "..", "a/b", "0.0", "99.9", "cpu", "opencl", "cudnn", FILENAME]),
    st.text(max_size=8),
    st.integers(),
    st.booleans(),
    st.floats(),
    st.dates(),
)
values = st.one_of(scalars, st.lists(scalars, max_size=2), st.dictionaries(st.text(), scalars))


@settings(max_examples=400)
@given(name=st.sampled_from(["manifest", "lock"]), data=st.data())
def test_any_value_gives_an_error_or_a_safe_plan(formats, path, name, data):
    document = tomllib.loads(formats[name][0])
    node, key = data.draw(st.sampled_from(list(places(document))))
    if (value := data.draw(st.none() | values)) is None:
        del node[key]
    else:
        node[key] = value
    path.write_text(tomli_w.dumps(document), encoding="utf-8")
    use(name, path)


@settings(max_examples=300)
@given(name=st.sampled_from(["manifest", "lock"]), noise=st.binary(max_size=4), data=st.data())
def test_any_bytes_give_an_error_or_a_safe_plan(formats, path, name, noise, data):
    good = formats[name][0].encode()
    start = data.draw(st.integers(0, len(good)))
    path.write_bytes(good[:start] + noise + good[start + data.draw(st.integers(0, 40)) :])
    use(name, path)

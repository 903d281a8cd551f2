"""The record and the store's entries, as a later release or an accident leaves them."""

import json

import pytest

from gpu_env.model.table import NewerFormat
from gpu_env.prefix import record
from tests.support.in_process import install


@pytest.fixture
def prefix(small_site):
    return install(small_site).prefix


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.chmod(0o644)
    path.write_text(json.dumps(document))


def add_keys(document):
    parts = [document, *document["files"].values(), *document.get("wheels", ())]
    for part in (*parts, document.get("support", {})):
        part["later"] = [1]


def test_keys_that_a_later_release_adds_are_ignored(cli, home, prefix, small_site):
    before = record.load(prefix)
    for path in (prefix / "gpu-env.json", *home.glob("store-v1/entries/*/entry.json")):
        edit(path, add_keys)
    assert record.load(prefix) == before
    cli(*small_site.install, "--name", "second", "--offline")


def test_a_newer_entry_is_refused_and_kept(cli, home, prefix, small_site):
    entry = next(home.glob("store-v1/entries/*/entry.json"))
    edit(entry, lambda document: document.update(version=3, files="in another shape"))
    newer = entry.read_bytes()
    said = cli(*small_site.install, *small_site.local, "--name", "second", code=2)
    assert str(entry) in said.out + said.err and "newer gpu-env" in said.out + said.err
    assert entry.read_bytes() == newer


def test_a_newer_record_is_not_a_damaged_one(prefix):
    edit(prefix / "gpu-env.json", lambda document: document.update(version=3))
    with pytest.raises(NewerFormat, match="`version` is 3"):
        record.load(prefix)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document.pop("files"), "`files` is missing"),
        (lambda document: document.update(links=None), "`links` is missing"),
        (lambda document: document["wheels"][0].update(size="1"), "`wheels[0].size` must be"),
        (lambda document: document["files"].update({"\x1b": {}}), "leaves the prefix: '\\x1b'"),
        (lambda document: document["links"].update(a="/etc"), "target that leaves"),
        (lambda document: document["links"].update({"lib/a": "../.."}), "target that leaves"),
        (lambda document: document["links"].update(a="lib64/.."), "target that leaves"),
        (lambda document: document["owners"].update({"../a": "cublas"}), "leaves the prefix"),
        (lambda document: document["owners"].update(a="other"), "no component"),
        (lambda document: document["aliases"].update({"../a": "b"}), "leaves the prefix"),
        (lambda document: document.update(name="../../a"), "`name` must be"),
        (lambda document: document["wheels"][0].update(payload="../.."), "must be a SHA256"),
        (lambda document: document["files"].update(a={}), "`files.a.sha256` is missing"),
    ],
)
def test_a_damaged_record_names_the_key(prefix, change, cause):
    edit(prefix / "gpu-env.json", change)
    with pytest.raises(record.DamagedRecord) as refused:
        record.load(prefix)
    assert cause in refused.value.cause

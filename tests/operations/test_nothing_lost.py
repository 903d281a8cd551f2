"""No command deletes what it did not write, or what another prefix or a lost record needs."""

import errno
import json
import os
import shutil
from dataclasses import replace
from itertools import count

import pytest

from gpu_env.checks.cuda import libraries
from gpu_env.model.errors import FetchError, GpuEnvError, InputError
from gpu_env.model.finding import any_failed
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.operations import verify
from gpu_env.operations.gc import collect_garbage
from gpu_env.operations.remove import remove
from gpu_env.prefix import record, registry
from gpu_env.system.native import processes
from tests.support.file_systems import small_disk
from tests.support.in_process import Heard, install, plan_of
from tests.support.site import flip_byte, snapshot

QUIET = Reporter()
LIBRARY = "lib/libcublas.so.11"


def is_whole(prefix):
    return not any_failed(verify.verify(record.load(prefix)).findings)


def put(path, data):
    path.unlink(missing_ok=True)
    path.write_bytes(data)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("how", ["rename", "absolute link"])
def test_remove_spares_what_another_link_reaches(tmp_path, small_site, how, force):
    cuda, old = tmp_path / "cuda", tmp_path / "cuda-old"
    install(small_site, prefix=cuda)
    cuda.rename(old) if how == "rename" else old.symlink_to(cuda.resolve())
    install(small_site, ["runtime"], prefix=cuda, replace=True)
    assert collect_garbage(QUIET).wheels == 0
    remove(str(cuda), heard := Heard(), force=force)
    collect_garbage(QUIET)
    assert "cuda-old leads to it" in heard.text
    assert not os.path.lexists(cuda) and is_whole(old)


def edit_in_place(path):
    path.chmod(0o644)
    path.write_bytes(b"my build")


def link_elsewhere(path):
    path.unlink()
    path.symlink_to("/opt/mine.so")


@pytest.mark.parametrize("path", [LIBRARY, "lib/libcublas.so", "activate.sh"])
@pytest.mark.parametrize("change", [lambda p: put(p, b"my build"), edit_in_place, link_elsewhere])
def test_a_file_that_the_user_replaced_is_theirs(small_site, path, change):
    generation = install(small_site).prefix.resolve()
    change(generation / path)
    before = snapshot(generation)
    with pytest.raises(GpuEnvError, match=path):
        remove("site", QUIET)
    install(small_site)
    collect_garbage(QUIET)
    assert snapshot(generation) == before


@pytest.mark.parametrize("damage", [flip_byte, os.unlink, lambda path: put(path, b"")])
def test_plain_damage_is_no_obstacle_to_remove(small_site, damage):
    prefix = install(small_site).prefix
    damage(prefix / LIBRARY)
    remove("site", QUIET)
    assert os.listdir(prefix.parent) == []


def test_a_read_only_file_is_kept_where_the_record_is_lost(small_site):
    prefix = install(small_site).prefix
    put(prefix / "gpu-env.json", b"")
    (prefix / "mine").write_text("mine")
    (prefix / "mine").chmod(0o444)
    os.utime(prefix / "mine", (0, (prefix / "lib64").lstat().st_mtime + 1))
    with pytest.raises(GpuEnvError, match="mine"):
        remove("site", QUIET)


@pytest.mark.parametrize("text", [b"", b'{"version": 99}', None])
@pytest.mark.parametrize("form", ["link", "folder"])
def test_gc_keeps_the_wheels_that_an_unreadable_record_may_need(tmp_path, small_site, text, form):
    if form == "folder":
        (tmp_path / "cuda").mkdir()
    path = (install(small_site, prefix=tmp_path / "cuda").prefix / "gpu-env.json").resolve()
    path.unlink() if text is None else put(path, text)
    assert collect_garbage(heard := Heard()).wheels == 0 and "kept every wheel" in heard.text
    assert is_whole(install(small_site, name="again", wheelhouse=False).prefix)


def test_install_over_a_damaged_record_loses_nothing_without_replace(tmp_path, small_site):
    prefix = install(small_site, prefix=tmp_path / "cuda", name="mine").prefix
    put(prefix / "gpu-env.json", b"")
    with pytest.raises(InputError, match="would drop"):
        install(small_site, ["runtime"], prefix=prefix)
    whole = plan_of(small_site)
    later = replace(whole, wheels=tuple(replace(w, version="11.9.1") for w in whole.wheels))
    with pytest.raises(InputError, match="would change"):
        install(small_site, plan=later, prefix=prefix)
    assert install(small_site, prefix=prefix, wheelhouse=False).name == "mine"

    put(prefix / "gpu-env.json", b"")
    assert len(install(small_site, ["runtime"], prefix=prefix, replace=True).plan.wheels) == 1


def test_gc_keeps_a_newer_entry_and_frees_a_damaged_one(home, small_site):
    install(small_site)
    remove("site", QUIET)
    newer, damaged, _ = home.glob("store-v1/entries/*/entry.json")
    put(newer, json.dumps({"version": 99}).encode())
    put(damaged, b"")
    before = snapshot(newer.parent)
    assert collect_garbage(QUIET).wheels == 2
    assert snapshot(newer.parent) == before


@pytest.mark.parametrize("other", ["project/.gpu-env", ".project.gpu-env"])
def test_another_home_is_not_a_hidden_folder(monkeypatch, tmp_path, small_site, other):
    with monkeypatch.context() as patch:
        patch.setenv("GPU_ENV_HOME", str(tmp_path / other))
        install(small_site)
    before = snapshot(tmp_path / other)
    with pytest.raises(InputError, match="refusing"):
        install(small_site, prefix=tmp_path / "project")
    with pytest.raises(InputError):
        remove(str(tmp_path / "project"), QUIET, force=True)
    assert snapshot(tmp_path / other) == before


def test_a_home_inside_a_prefix_keeps_its_store(monkeypatch, tmp_path, small_site):
    (project := tmp_path / "project").mkdir()
    install(small_site, ["runtime"], prefix=project)
    with monkeypatch.context() as patch:
        patch.setenv("GPU_ENV_HOME", str(project / ".gpu-env"))
        install(small_site, prefix=tmp_path / "elsewhere")
    before = snapshot(project / ".gpu-env/store-v1")
    collect_garbage(QUIET)
    remove("site", QUIET)
    assert snapshot(project / ".gpu-env/store-v1") == before


def test_a_prefix_cannot_lie_in_a_store(home, small_site):
    with pytest.raises(InputError, match="inside the store"):
        install(small_site, prefix=home / "store-v1/partial/cuda")


def test_names_like_ours_in_the_hidden_folder_are_left(small_site):
    hidden = install(small_site).prefix.resolve().parent
    for name in ("gen-notes", "tmp-results"):
        (hidden / name).mkdir()
    collect_garbage(QUIET)
    remove("site", QUIET, force=True)
    assert sorted(os.listdir(hidden)) == ["gen-notes", "tmp-results"]


def test_remove_and_gc_need_neither_a_byte_nor_an_inode(home, small_site):
    with small_disk(home, "1m,nr_inodes=300"):
        install(small_site)
        install(small_site, ["runtime"], replace=True)
        install(small_site, ["runtime"], name="other")

        def fill():
            with pytest.raises(OSError) as full, (home / "bytes").open("ab", 0) as file:
                while True:
                    file.write(bytes(4096))
            assert full.value.errno == errno.ENOSPC
            with pytest.raises(OSError):
                for number in count():
                    (home / f"inode-{number}").touch()

        fill()
        remove("other", QUIET)
        fill()
        collected = collect_garbage(QUIET)
        assert (collected.generations, collected.wheels) == (1, 2)
        assert list(registry.registered()) == ["site"] and is_whole(home / "envs/site")


def test_an_intact_prefix_needs_no_store(home, small_site):
    prefix = install(small_site, ["runtime", "cublas"]).prefix
    generation, whole = prefix.resolve(), snapshot(prefix)
    shutil.rmtree(home / "store-v1")
    install(small_site, ["runtime", "cublas"], wheelhouse=False)
    assert prefix.resolve() == generation

    (prefix / "lib/libcublas.so").unlink()
    install(small_site, ["runtime", "cublas"], wheelhouse=False)
    assert snapshot(prefix) == whole

    install(small_site)
    assert len(os.listdir(home / "store-v1/entries")) == 1
    assert snapshot(prefix) == snapshot(install(small_site, name="fresh").prefix)

    shutil.rmtree(home / "store-v1")
    put(prefix / LIBRARY, b"")
    with pytest.raises(FetchError, match="cublas"):
        install(small_site, wheelhouse=False)


@pytest.mark.parametrize("moment", ["before hashing", "after hashing"])
def test_verify_sees_no_damage_in_an_install_that_ends_meanwhile(monkeypatch, small_site, moment):
    environment, inspect = install(small_site), verify.inspect

    def racing(*arguments, **options):
        monkeypatch.setattr(verify, "inspect", inspect)
        early = inspect(*arguments, **options)
        install(small_site, ["runtime"], replace=True)
        collect_garbage(QUIET)
        return early if moment == "after hashing" else inspect(*arguments, **options)

    monkeypatch.setattr(verify, "inspect", racing)
    assert verify.verify(environment) == verify.verify(record.load(environment.prefix))
    [finding] = verify.repair(environment, Sources(offline=True), QUIET).findings
    assert finding.status == "pass"


def test_smoke_sees_no_rival_in_an_install_that_ends_meanwhile(monkeypatch, small_site):
    environment = install(small_site, ["cublas"])
    loaded = {str((environment.prefix / LIBRARY).resolve())}
    monkeypatch.setattr(processes, "mapped_files", lambda: loaded)
    ours = libraries.PrefixLibraries.of(environment)
    install(small_site)
    assert ours.from_elsewhere() == []
    assert ours.answered("libcublas") == str(environment.prefix / LIBRARY)
    loaded.add("/usr/lib/python3/_json.so")
    assert ours.answered(None) is None
    loaded.add(rival := str((install(small_site, name="other").prefix / LIBRARY).resolve()))
    assert ours.from_elsewhere() == [rival]

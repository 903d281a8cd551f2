"""A library that is found and still will not do, with the real loader as the judge."""

import os
import subprocess

import pytest

from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from tests.support.programs import executable, failures, library, mapped


def versioned(path, *versions):
    path.parent.mkdir(parents=True, exist_ok=True)
    script = path.with_name("versions")
    script.write_text("".join(f"{version} {{ f{n}; }};" for n, version in enumerate(versions)))
    source = "".join(f"void f{n}(void) {{}}" for n in range(len(versions)))
    return library(path, source=source, flags=[f"-Wl,--version-script={script}"])


def linked_to(path, built, symbol, **linkage):
    flags = ["-Wl,--no-as-needed", str(built)]
    return executable(
        path, source=f"void {symbol}(void);", body=f"{symbol}();", flags=flags, **linkage
    )


def test_the_only_copy_lacks_a_symbol(tmp_path, first, paste):
    new = library(tmp_path / "new/libcublas.so.11", source="void cublasNew(void) {}")
    program = linked_to(tmp_path / "main", new, "cublasNew")
    env = {"LD_LIBRARY_PATH": library(tmp_path / "old/libcublas.so.11").parent}
    assert "undefined symbol: cublasNew" in paste(str(program), env, code=127)
    finding = first("library-too-old", program, env=env)
    assert "cublasNew" in finding["summary"] and finding["library"].endswith("old/libcublas.so.11")


@pytest.mark.parametrize("has_other", [False, True])
def test_a_symbol_version_is_lacking(tmp_path, cli, first, paste, has_other):
    new = versioned(tmp_path / "new/libcxx.so.6", "GLIBCXX_3.4", "GLIBCXX_3.4.30")
    old = versioned(tmp_path / "old/libcxx.so.6", "GLIBCXX_3.4")
    program = linked_to(tmp_path / "main", new, "f1", rpath=old.parent)
    env = {"LD_LIBRARY_PATH": new.parent} if has_other else {}
    assert "GLIBCXX_3.4.30' not found" in paste(str(program), env, code=1)
    finding = first("library-shadowed" if has_other else "library-too-old", program, env=env)
    assert "GLIBCXX_3.4.30" in finding["summary"]
    if has_other:
        assert mapped(paste(finding["fix"], env), "libcxx") == [str(new)]
    sound = linked_to(tmp_path / "sound", new, "f0", rpath=old.parent)
    assert paste(str(sound)) and failures(cli("doctor", "--json", sound)) == []


def test_a_legacy_subfolder(tmp_path, cli, paste):
    folder = tmp_path / "lib"
    for place in (folder, folder / os.uname().machine):
        library(place / "libcublas.so.11")
    program = executable(tmp_path / "main", needs=["libcublas.so.11"], rpath=folder)
    [found] = cli("doctor", "--json", program).json["programs"][0]["libraries"]
    assert [found["path"]] == mapped(paste(str(program)), "libcublas")


def test_the_caches_first_entry_is_gone(tmp_path):
    copies = [library(tmp_path / name / "libcublas.so.11") for name in "ab"]
    cache = tmp_path / "ld.so.cache"
    folders = [copy.parent for copy in copies]
    subprocess.run(["/sbin/ldconfig", "-X", "-C", cache, "-f", os.devnull, *folders], check=True)
    program = executable(tmp_path / "main", needs=["libcublas.so.11"])
    system = read_loader_paths({}, str(cache))

    def answer():
        return next(k.found for _, k in inspect(program, system).links() if "cublas" in k.name)

    os.unlink(answer().path)
    assert answer() is None


def test_a_static_runtime_ahead_of_the_driver(tmp_path, first, driver_535):
    source = (
        'const char *text = "CUDA driver version is insufficient for CUDA runtime version";'
        '__asm__(".text\\n.byte 0xc7,7,0xc8,0x32,0,0,0x31,0xc0,0xc3");'
    )
    finding = first("driver-too-old", executable(tmp_path / "main", source=source), env=driver_535)
    assert "CUDA 13.0" in finding["summary"] and "--only compat" in finding["fix"]

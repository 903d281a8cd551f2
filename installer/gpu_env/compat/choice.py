"""A node takes a prefix's forward-compatibility driver only where it is needed, and starts.

`run` imports this module, `link` copies it into a venv, and each such prefix holds it as a script
for shells and modulefiles. So it must run on Python 3.6 with the standard library alone, and import
next to nothing while an earlier answer holds.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

COMPAT_LIB = "compat/lib"
COMPAT_DRIVER = COMPAT_LIB + "/libcuda.so.1"
NEEDED_CUDA = "compat/needed.txt"
USED, NOT_NEEDED, NO_GPU, FAILED = "used", "not-needed", "no-gpu", "failed"

_LIBRARY_PATH = "LD_LIBRARY_PATH"
_CACHE_FORMAT = "1"
_RETRY_SECONDS = 60  # A failure or a missing GPU may pass, with no sign that we could see.
_NO_DEVICE = "100"
_REFUSALS = {
    "803": "it does not serve the branch of this node's driver (error 803)",
    "804": "this GPU cannot use it, since it is for data-centre GPUs (error 804)",
}
# Prints the CUDA version, the status and the path of the libcuda.so.1 that the loader finds.
_PROBE = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
out = os.dup(1)
os.dup2(2, 1)
try:
    cuda = ctypes.CDLL(sys.argv[1])
except OSError as error:
    os.write(out, os.fsencode("0 absent " + str(error)))
    os._exit(0)
version, info = ctypes.c_int(), (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(cuda.cuInit, info)
status = cuda.cuDriverGetVersion(ctypes.byref(version))
version = 0 if status else version.value
os.write(out, b"%d %d %b" % (version, cuda.cuInit(0) if sys.argv[2] else status, info[0]))
os._exit(0)
"""


class CompatChoice:
    def __init__(self, state: str, reason: str, own_library: str = "") -> None:
        self.state = state
        self.reason = reason
        self.own_library = own_library
        """The path of the node's own libcuda, where it has one."""

    @property
    def warning(self) -> "str | None":
        return self.reason if self.state == FAILED else None


def has_compat(prefix: str) -> bool:
    return os.path.isdir(prefix + "/" + COMPAT_LIB)


def compat_prefix_of(folder: str) -> "str | None":
    """The environment whose forward-compatibility driver lies in this folder."""
    prefix, found, rest = folder.rstrip("/").rpartition("/" + COMPAT_LIB)
    return prefix if found and not rest and os.path.isfile(prefix + "/gpu-env.json") else None


def without_compat(environ: "Mapping[str, str]") -> "dict[str, str]":
    """The variables under which the node's own driver answers."""
    result = dict(environ)
    if _LIBRARY_PATH in result:
        folders = result[_LIBRARY_PATH].split(":")
        result[_LIBRARY_PATH] = ":".join(one for one in folders if not compat_prefix_of(one))
    return result


def with_compat(prefix: str, environ: "Mapping[str, str]") -> "dict[str, str]":
    result = without_compat(environ)
    folders = (prefix + "/" + COMPAT_LIB, result.get(_LIBRARY_PATH))
    result[_LIBRARY_PATH] = ":".join(filter(None, folders))
    return result


def choose_driver(prefix: str, environ: "Mapping[str, str]", fresh: bool = False) -> CompatChoice:
    """This node's answer for a prefix that `has_compat`. With `fresh`, the drivers are asked."""
    own = without_compat(environ)
    paths, conditions = _cache_files(prefix, own), _conditions(prefix, own)
    choice = None if fresh else _remembered(paths, conditions)
    if choice is None:
        choice = try_drivers(prefix, own)
        _remember(paths, [conditions, choice.state, choice.reason, choice.own_library])
    return choice


def use_in_this_process(prefix: str) -> "str | None":
    """Load the driver that this node should use, and hand it on to children. Returns a warning."""
    import _ctypes

    choice, inherited = choose_driver(prefix, os.environ), os.environ.get(_LIBRARY_PATH)
    library = prefix + "/" + COMPAT_DRIVER
    if choice.state == USED:
        os.environ[_LIBRARY_PATH] = with_compat(prefix, os.environ)[_LIBRARY_PATH]
    elif without_compat(os.environ).get(_LIBRARY_PATH) != inherited:  # Another node's choice.
        os.environ[_LIBRARY_PATH] = without_compat(os.environ)[_LIBRARY_PATH]
        library = choice.own_library
    else:
        return choice.warning
    if library and _ctypes.dlopen(library, os.RTLD_LOCAL) != _ctypes.dlopen("libcuda.so.1", 0):
        return f"this process had already loaded another libcuda.so.1, so {library} is not used"
    return choice.warning


def try_drivers(prefix: str, own: "dict[str, str]") -> CompatChoice:
    """`own` are the variables under which the node's own driver answers."""
    try:
        with open(prefix + "/" + NEEDED_CUDA) as file:
            major, minor = map(int, file.read().split()[-1].split("."))
    except (OSError, ValueError, IndexError):
        return CompatChoice(FAILED, f"{prefix}/{NEEDED_CUDA} is damaged; see `gpu-env verify`")
    version, status, library = _ask("libcuda.so.1", own, start=False)
    if not status:
        return CompatChoice(FAILED, f"cannot tell if this node needs compat: its driver {library}")
    if not version:
        return CompatChoice(NO_GPU, "this node has no NVIDIA driver")
    has = f"this node's driver supports CUDA {version // 1000}.{version % 1000 // 10}"
    if version >= major * 1000 + minor * 10:
        return CompatChoice(NOT_NEEDED, f"{has}, which is enough for CUDA {major}.{minor}", library)

    _, status, said = _ask(prefix + "/" + COMPAT_DRIVER, with_compat(prefix, own), start=True)
    if status == "0":
        return CompatChoice(USED, f"{has}, and CUDA {major}.{minor} needs more", library)
    if status == _NO_DEVICE == _ask("libcuda.so.1", own, start=True)[1]:
        return CompatChoice(NO_GPU, "no GPU is visible here", library)
    other = {"": f"it {said}", "absent": said}.get(status, f"cuInit returned {status}")
    outcome = "fails with error 35" if version // 1000 < major else "cannot load its own PTX"
    reason = (
        f"{has}, and the forward-compatibility driver of {prefix} does not start: "
        f"{_REFUSALS.get(status, other)}; so a CUDA {major}.{minor} program {outcome}"
    )
    return CompatChoice(FAILED, reason, library)


def _ask(library: str, environ: "dict[str, str]", start: bool) -> "tuple[int, str, str]":
    """The CUDA version, the status and the path. With no status, the last says what went wrong."""
    import subprocess

    limit = environ.get("GPU_ENV_DRIVER_TIMEOUT", "")
    seconds = float(limit) if limit.replace(".", "", 1).isdecimal() else 10
    command = [sys.executable, "-I", "-S", "-c", _PROBE, library, "start" if start else ""]
    null = subprocess.DEVNULL
    try:
        child = subprocess.Popen(
            command, stdin=null, stdout=subprocess.PIPE, stderr=null, env=environ
        )
        words = os.fsdecode(child.communicate(timeout=seconds)[0]).split(" ", 2)
    except OSError as error:
        return 0, "", f"could not be asked: {error}"
    except subprocess.TimeoutExpired:
        child.kill()  # One that is stuck in the driver outlives this, so we do not wait.
        return 0, "", f"gave no answer in {seconds:g} s (see GPU_ENV_DRIVER_TIMEOUT)"
    if len(words) < 3:
        return 0, "", f"ended the process that asked it, with status {child.returncode}"
    return int(words[0]), words[1], words[2]


def _conditions(prefix: str, own: "dict[str, str]") -> str:
    """What the answer depends on: the boot, the kernel's module, the GPUs and both libraries."""
    facts: list[object] = [_CACHE_FORMAT, prefix, own.get("CUDA_VISIBLE_DEVICES")]
    facts += [own.get("LD_PRELOAD"), own.get("NVIDIA_VISIBLE_DEVICES"), own.get("SLURM_JOB_GPUS")]
    for path in ("/proc/sys/kernel/random/boot_id", "/sys/module/nvidia/version"):
        try:
            with open(path, "rb") as file:
                facts.append(file.read())
        except OSError:
            facts.append(None)
    paths = [prefix + "/" + COMPAT_DRIVER, prefix + "/" + NEEDED_CUDA, "/etc/ld.so.cache"]
    for path in paths + [one + "/libcuda.so.1" for one in own.get(_LIBRARY_PATH, "").split(":")]:
        if os.path.exists(path):
            status = os.stat(path)
            facts.append((path, status.st_ino, status.st_size, status.st_mtime_ns))
    return ascii(facts)


def _cache_files(prefix: str, own: "dict[str, str]") -> "list[str]":
    """In the user's cache, and for when that is read-only, among the temporary files."""
    key = ascii((os.uname().nodename, prefix, own.get("CUDA_VISIBLE_DEVICES"))).encode()
    name = "%016x" % (int.from_bytes(key, "big") % (2**61 - 31))
    cache = own.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    temporary = own.get("TMPDIR") or "/tmp"
    return [f"{cache}/gpu-env/compat/{name}", f"{temporary}/gpu-env-compat-{os.getuid()}-{name}"]


def _remembered(paths: "list[str]", conditions: str) -> "CompatChoice | None":
    for path in paths:
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_uid != os.getuid():
                    continue
                then, state, reason, library, _ = os.fsdecode(file.read()).split("\0")
        except (OSError, ValueError):
            continue
        recent = abs(time.time() - status.st_mtime) < _RETRY_SECONDS
        if then == conditions and (recent or state in (USED, NOT_NEEDED)):
            return CompatChoice(state, reason, library)
    return None


def _remember(paths: "list[str]", fields: "list[str]") -> None:
    for path in paths:
        new = f"{path}.{os.urandom(6).hex()}"
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(os.fsencode("\0".join([*fields, ""])))
            os.replace(new, path)
            return
        except OSError:
            if os.path.exists(new):
                os.unlink(new)


if __name__ == "__main__":  # choose.sh runs it so. It succeeds where the driver is to be used.
    _choice = choose_driver(sys.argv[1], os.environ)
    if _choice.state == NO_GPU:
        _again = "so compat is left off; a job must load or activate the environment itself"
        print(f"note: {_choice.reason}, {_again}", file=sys.stderr)
    elif _choice.warning:
        print(f"warning: {_choice.warning}", file=sys.stderr)
    sys.exit(_choice.state != USED)

"""Everything that diagnoses may look at."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpu_env.doctor.logs import Log
from gpu_env.doctor.origin import Origin
from gpu_env.model.driver import DriverProbe
from gpu_env.model.host import Gpu, Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.package_change import PackageChange, Planner
from gpu_env.model.plan import Plan
from gpu_env.model.program import Copy, Distribution, Program, Unresolved
from gpu_env.model.request import Choice
from gpu_env.model.steps import Steps, ours
from gpu_env.model.versions import major
from gpu_env.toolchain.choice import Builder
from gpu_env.vendors.nvidia import architectures
from gpu_env.vendors.nvidia.toolkits import OLDEST_MAJOR


@dataclass(frozen=True)
class Machine:
    """What the kernel and the file system say, beside the driver."""

    has_nvidia_card: bool = False
    in_container: bool = False
    closed_devices: tuple[str, ...] = ()
    """Those of /dev/nvidia* that this user may not open."""
    has_zlib: bool = True
    is_wsl: bool = False
    shm_bytes: int | None = None
    kernel: str = ""
    module: "Module | None" = None
    """Why NVIDIA's kernel module may not be loaded. None where it is, or there is no card."""
    secure_boot: bool = False
    is_jetson: bool = False
    """Only one with JetPack 6 or older counts, since later ones take PyPI's builds."""
    has_kfd: bool = False
    kfd_is_closed: bool = False


@dataclass(frozen=True)
class Module:
    is_built: bool | None
    """For the running kernel. None where its modules cannot be seen, as in a container."""
    in_dkms: bool = False
    holder: str | None = None
    """The other module that has taken the GPU."""


@dataclass(frozen=True)
class Tools:
    """What a build would use."""

    builder: Builder
    nvcc: str | None = None
    nvcc_cuda: str | None = None


@dataclass(frozen=True)
class Clash:
    """Two installed projects that each claim one file."""

    path: str
    owners: tuple[Distribution, Distribution]
    winner: Distribution | None
    """The one whose files are all there."""


@dataclass(frozen=True)
class Misfit:
    """An extension that does not fit the PyTorch beside it."""

    path: str
    lacks: str
    """A symbol or a library."""
    package: str | None
    is_all: bool
    """Whether no extension of its package fits."""


@dataclass(frozen=True)
class Inside:
    """What only a closer reading of a program's files shows."""

    unresolved: tuple[Unresolved, ...] = ()
    clashes: tuple[Clash, ...] = ()
    misfits: tuple[Misfit, ...] = ()
    companion_cudas: Mapping[str, str] = field(default_factory=dict)
    """The CUDA that each companion of PyTorch says that it was built for."""
    losses: tuple[tuple[Distribution, str], ...] = ()
    """Each package that lacks a file of its own, with the first."""


@dataclass(frozen=True)
class Compat:
    """The forward-compatibility driver of one of our environments, as it does on this node."""

    name: str
    prefix: str
    cuda: str | None = None
    """The CUDA that it brings, where it is needed and starts."""
    failure: str | None = None
    """Why it does not start, where it is needed and its environment is in use."""
    answers: bool = False
    """Whether it is the libcuda.so.1 that this shell finds."""


def _unplanned(change: PackageChange, _: Sequence[Host]) -> Steps:
    return ours("advise", *change.wanted)


def _unseen(_: Choice) -> None:
    return None


@dataclass(frozen=True)
class Evidence:
    host: Host
    catalog: Catalog
    driver: DriverProbe
    unversioned_driver: DriverProbe | None = None
    """The answer of libcuda.so, which some programs open first."""
    drivers: tuple[Copy, ...] = ()
    """Each libcuda.so.1 that the loader could take, the winner first."""
    machine: Machine = Machine()
    environ: Mapping[str, str] = field(default_factory=dict)
    programs: tuple[Program, ...] = ()
    copies: tuple[Copy, ...] = ()
    """The GPU libraries on this host, whether or not the loader reaches them."""
    reached: tuple[Copy, ...] = ()
    """Those of them that it does."""
    environments: Mapping[str, str] = field(default_factory=dict)
    """The prefix of each of ours, by name."""
    plans: Mapping[str, Plan] = field(default_factory=dict)
    """What each of them holds."""
    in_use: Plan | None = None
    """What the environment holds that `gpu-env run` would take."""
    in_use_name: str | None = None
    toolkits: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Folders that a compiler may be sent to, each with the pieces that it holds."""
    log: Log | None = None
    compats: tuple[Compat, ...] = ()
    opencl_drivers: bool = False
    """Whether the `opencl` kind would have the device that is wanted, where one is."""
    chose_cpu: bool = False
    """Whether OpenCL is in question, inside a `cpu` environment."""
    tools: Tools | None = None
    """None where no build is in question."""
    insides: Mapping[str, Inside] = field(default_factory=dict)
    """By the path of each program."""
    cxx: tuple[tuple[Copy, frozenset[str]], ...] = ()
    """The system's libstdc++ with its versions, where a log complains of one."""

    planner: Planner = _unplanned
    try_exec: Callable[[Choice], Plan | None] = _unseen
    """What `exec` would give the command that was watched."""

    @property
    def origin(self) -> Origin:
        return self.log.origin if self.log else Origin()

    @property
    def is_watched(self) -> bool:
        """Whether the log is surely from this host."""
        return self.log is not None and self.log.code is not None

    @property
    def target(self) -> Host:
        """The machine that a fix must fit: this host, but for what a log says of its own."""
        host, facts = self.host, {} if self.is_watched else self.origin.facts
        arch, cuda = facts.get("arch"), facts.get("driver-cuda")
        if arch in architectures.KNOWN and all(gpu.arch != arch for gpu in host.gpus):
            gpu = Gpu("the log's GPU", arch)
            host = replace(host, driver=None, cuda=None, gpus=(gpu,), described=True)
        if cuda and cuda != host.cuda and major(cuda) >= OLDEST_MAJOR:
            host = replace(host, driver=None, cuda=cuda, described=True)
        return host

    def inside(self, program: Program) -> Inside:
        return self.insides.get(program.path, Inside())

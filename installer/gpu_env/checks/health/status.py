"""What NVML says of one GPU. A field is None where this GPU or this driver does not tell."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_env.host import kernel

_VGPU = 2
_MEGA = 10**6
# Bytes a second on one lane, after the line's coding.
_LANE = {1: 250e6, 2: 500e6, 3: 984.6e6, 4: 1969.2e6, 5: 3938.5e6, 6: 7562.5e6}


@dataclass(frozen=True)
class Status:
    processes: int | None = None
    """Those that compute there."""
    busy_percent: int = 0
    used_share: float = 0.0
    """Of its memory."""
    has_screen: bool = False
    is_partitioned: bool = False
    bus_bits: int | None = None
    top_memory_mhz: int | None = None
    cores: int | None = None
    top_mhz: int | None = None
    mhz: int | None = None
    clock_events: int | None = None
    power_limit_mw: int | None = None
    usual_power_limit_mw: int | None = None
    generation: int | None = None
    """The newest PCIe that both the GPU and its slot have."""
    generation_now: int | None = None
    lanes: int | None = None
    most_lanes: int | None = None
    replays: int | None = None
    corrected: int | None = None
    uncorrected: int | None = None
    """Both count since the driver was loaded."""
    remapped_rows: int | None = None
    is_remap_pending: bool = False
    has_remap_failed: bool = False
    is_lost: bool = False
    """Whether NVML says that it has fallen off the bus, or needs a reset."""

    @property
    def memory_limit(self) -> float | None:
        """Bytes a second. Memory moves a word on both edges of its clock."""
        if not (self.bus_bits and self.top_memory_mhz):
            return None
        return self.bus_bits / 8 * self.top_memory_mhz * _MEGA * 2

    @property
    def product_limit(self) -> float | None:
        """Operations a second. A core multiplies and adds in one cycle."""
        return self.cores * self.top_mhz * _MEGA * 2 if self.cores and self.top_mhz else None

    @property
    def link_limit(self) -> float | None:
        lane = _LANE.get(self.generation or 0)
        return lane * self.lanes if lane and self.lanes else None


class Gauge:
    """Raises NVMLError where NVML does not start, or does not know this GPU."""

    def __init__(self, address: str) -> None:
        import pynvml

        pynvml.nvmlInit()
        self._nvml, self._address, self._is_lost = pynvml, address, False
        self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(address)

    def read(self) -> Status:
        nvml, ask = self._nvml, self._ask
        use, memory = ask("UtilizationRates"), ask("MemoryInfo")
        processes = ask("ComputeRunningProcesses")
        is_mig = (ask("MigMode") or [0])[0] == nvml.NVML_DEVICE_MIG_ENABLE
        rows, is_pending, has_failed = self._rows()
        errors = (nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
        corrected, uncorrected = (ask("TotalEccErrors", e, nvml.NVML_VOLATILE_ECC) for e in errors)
        return Status(
            processes=None if processes is None else len(processes),
            busy_percent=use.gpu if use else 0,
            used_share=1 - memory.free / memory.total if memory and memory.total else 0,
            has_screen=bool(ask("GraphicsRunningProcesses")),
            is_partitioned=is_mig or ask("VirtualizationMode") == _VGPU,
            bus_bits=ask("MemoryBusWidth"),
            top_memory_mhz=ask("MaxClockInfo", nvml.NVML_CLOCK_MEM),
            cores=ask("NumGpuCores"),
            top_mhz=ask("MaxClockInfo", nvml.NVML_CLOCK_SM),
            mhz=ask("ClockInfo", nvml.NVML_CLOCK_SM),
            # Its newer name, with "Event", needs driver 535.
            clock_events=ask("CurrentClocksThrottleReasons"),
            power_limit_mw=ask("EnforcedPowerLimit"),
            usual_power_limit_mw=ask("PowerManagementDefaultLimit"),
            generation=ask("MaxPcieLinkGeneration"),
            generation_now=ask("CurrPcieLinkGeneration"),
            lanes=ask("CurrPcieLinkWidth"),
            most_lanes=self._most_lanes(),
            replays=ask("PcieReplayCounter"),
            corrected=corrected,
            uncorrected=uncorrected,
            remapped_rows=rows,
            is_remap_pending=is_pending,
            has_remap_failed=has_failed,
            is_lost=self._is_lost,
        )

    def _ask(self, what: str, *arguments: int) -> Any:
        nvml = self._nvml
        try:
            return getattr(nvml, f"nvmlDeviceGet{what}")(self._handle, *arguments)
        except nvml.NVMLError as error:
            self._is_lost |= error.value in (
                nvml.NVML_ERROR_GPU_IS_LOST,
                nvml.NVML_ERROR_RESET_REQUIRED,
            )
        except nvml.NVMLLibraryMismatchError:  # An older driver lacks the function.
            pass
        return None

    def _rows(self) -> tuple[int | None, bool, bool]:
        """Before Ampere, a GPU retires pages instead."""
        if rows := self._ask("RemappedRows"):
            corrected, uncorrected, is_pending, has_failed = rows
            return corrected + uncorrected, bool(is_pending), bool(has_failed)
        if (is_pending := self._ask("RetiredPagesPendingStatus")) is None:
            return None, False, False
        causes = range(self._nvml.NVML_PAGE_RETIREMENT_CAUSE_COUNT)
        return sum(len(self._ask("RetiredPages", c) or ()) for c in causes), bool(is_pending), False

    def _most_lanes(self) -> int | None:
        """A laptop, or a desktop's second slot, has fewer than the GPU."""
        own: int | None = self._ask("MaxPcieLinkWidth")
        slot = kernel.read(Path(f"/sys/bus/pci/devices/{self._address.lower()}/../max_link_width"))
        return min(own, int(slot)) if own and slot.isdecimal() and int(slot) else own


def lost_gpus() -> list[int]:
    """By NVML's numbers, those that have fallen off the bus. Raises NVMLError."""
    import pynvml as nvml

    lost = []
    nvml.nvmlInit()
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            nvml.nvmlDeviceGetName(nvml.nvmlDeviceGetHandleByIndex(index))
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_UNKNOWN):
                lost.append(index)
    return lost

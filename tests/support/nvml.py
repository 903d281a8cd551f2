"""A stand-in for NVML. It lists the processes that ask to be listed, and measures nothing."""

import sys

from tests.support.programs import library

_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
struct process { unsigned pid; unsigned long long memory; unsigned instances[2]; };

int nvmlInitWithFlags(unsigned flags) { ON_START; return 0; }
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    ON_HANDLE;
    *handle = handle;
    return 0;
}
int nvmlDeviceGetCudaComputeCapability(void *handle, int *major, int *minor) {
    *major = 8, *minor = 0;
    return handle ? 0 : 2;
}
int nvmlDeviceGetName(void *handle, char *name, unsigned size) { strcpy(name, "A100"); return 0; }
int nvmlDeviceGetUUID(void *handle, char *id, unsigned size) { strcpy(id, "GPU-0"); return 0; }

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *handle) { return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, struct process *into) {
    FILE *file = fopen("FOLDER/listed", "r");
    unsigned pid;
    *count = file && fscanf(file, "%u", &pid) == 1;
    if (file) fclose(file);
    if (!*count) return 0;
    if (!into) return 7;
    *into = (struct process){pid, -1};
    fclose(fopen("FOLDER/told", "w"));
    ON_LIST;
    return 0;
}
"""
_LISTED = """
import os, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
(folder / "listed").write_text(sys.argv[2] or str(os.getpid()))
while not (folder / "told").exists(): time.sleep(0.01)
if len(sys.argv) > 3: open(os.environ["CUDA_LOG_FILE"], "a").write(sys.argv[3])
time.sleep(0.2)
(folder / "done").touch()
"""


def stand_in_nvml(folder, *, on_start="", on_handle="", on_list=""):
    """`on_start`, `on_handle` and `on_list` are C statements."""
    source = _SOURCE.replace("FOLDER", str(folder))
    source = source.replace("ON_START", on_start).replace("ON_LIST", on_list)
    source = source.replace("ON_HANDLE", on_handle)
    library(folder / "libnvidia-ml.so.1", source=source)


def listed(folder, *logged, pid=""):
    """A program that has itself or `pid` listed. It may write the driver's log."""
    return [sys.executable, "-c", _LISTED, str(folder), str(pid), *logged]

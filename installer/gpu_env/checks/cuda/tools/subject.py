"""The program that a tool watches: `subject.py GPU WORDS THREADS`. It needs only the driver.

More threads than words write past the end of the buffer.
"""

import ctypes
import os
import sys


def main(gpu: int, words: int, threads: int) -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"error: {name} gave status {status}")

    with open(os.path.join(os.path.dirname(__file__), "fill.ptx"), "rb") as file:
        ptx = file.read()
    context, module, kernel, buffer = (ctypes.c_void_p() for _ in range(4))
    device = ctypes.c_int()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), gpu)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), ptx)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"gpu_env_fill")
    call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(4 * words))
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(buffer))
    call("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, 0, None, parameters, None)
    call("cuCtxSynchronize")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

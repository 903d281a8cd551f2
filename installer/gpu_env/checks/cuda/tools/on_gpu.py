"""The sanitizer, the debugger and the profiler each watch our kernel on a GPU."""

import re
import sys
from pathlib import Path

from gpu_env.checks.cuda.tools.running import ToolFailed, run_tool

KERNEL = "gpu_env_fill"
_WORDS = 64
_COUNTER = "smsp__inst_executed.sum"


def _subject(gpu: int, threads: int = _WORDS) -> list[str]:
    script = Path(__file__).with_name("subject.py")
    return [sys.executable, "-I", "-S", str(script), *map(str, (gpu, _WORDS, threads))]


def sanitizer(prefix: str, gpu: int) -> str:
    said = run_tool(prefix, "compute-sanitizer", *_subject(gpu), may_fail=True)
    if "ERROR SUMMARY: 0 errors" not in said or "error:" in said.lower():
        raise ToolFailed("compute-sanitizer did not pass a sound kernel", said)
    said = run_tool(prefix, "compute-sanitizer", *_subject(gpu, _WORDS + 1), may_fail=True)
    if not re.search(rf"(?s)Invalid __global__ write.*{KERNEL}.*thread \({_WORDS},0,0\)", said):
        raise ToolFailed("compute-sanitizer missed a write past the end of a buffer", said)
    return "compute-sanitizer passed a sound kernel, and found a planted bad write and its thread"


def debugger(prefix: str, gpu: int) -> str:
    commands = ("set breakpoint pending on", f"break {KERNEL}", "run", "print blockDim.x", "kill")
    options = ["-nx", "-batch", *(word for command in commands for word in ("-ex", command))]
    said = run_tool(prefix, "cuda-gdb", *options, "--args", *_subject(gpu), may_fail=True)
    if not re.search(rf"(?s)Breakpoint 1\b.*{KERNEL}<<<.*\$1 = {_WORDS}\b", said):
        raise ToolFailed("cuda-gdb did not stop in our kernel", said)
    return "cuda-gdb stopped in our kernel, and read the size of its block"


def nsight(prefix: str, gpu: int) -> str:
    # By default ncu would fix the GPU's clocks.
    options = ["--clock-control", "none", "--metrics", _COUNTER]
    said = run_tool(prefix, "ncu", *options, *_subject(gpu), may_fail=True)
    counted = re.search(rf"(?s){KERNEL}.*{re.escape(_COUNTER)} +inst +([1-9][0-9]*)", said)
    if not counted:
        raise ToolFailed("ncu read no counter of our kernel", said)
    return f"ncu counted {counted[1]} instructions in our kernel"


CHECKS = {"sanitizer": sanitizer, "debugger": debugger, "nsight": nsight}

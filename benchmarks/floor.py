"""The time that no install can go below, with the libraries that gpu-env uses.

    python -m benchmarks.floor WHEELS

For a cold install, that is the CPU time of the work that every byte needs, done on one thread.
For a warm one, it is Python's start and the import of those libraries, with none of gpu-env.
"""

import hashlib
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from isal.igzip_lib import DECOMP_DEFLATE, IgzipDecompressor

from benchmarks.install import settle

STEP = 1 << 20
LIBRARIES = "click, filelock, hashlib, json, packaging.specifiers, platformdirs, tomllib"
spent = Counter()


@contextmanager
def counted(work):
    began = time.process_time()
    yield
    spent[work] += time.process_time() - began


def receive_and_hash(wheel):
    digest = hashlib.sha256()
    with (
        wheel.open("rb") as file,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as end,
    ):
        sender.setblocking(False)
        received, size = 0, wheel.stat().st_size
        while received < size:
            with counted("loopback"):
                count = os.sendfile(sender.fileno(), file.fileno(), received, STEP)
                data = end.recv(count, socket.MSG_WAITALL)
            with counted("SHA256"):
                digest.update(data)
            received += len(data)


def inflate_and_write(wheel, output):
    with zipfile.ZipFile(wheel) as archive, wheel.open("rb") as file:
        for member in (member for member in archive.infolist() if member.compress_type):
            file.seek(member.header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
            inflater = IgzipDecompressor(flag=DECOMP_DEFLATE)
            while not inflater.eof:
                data = file.read(STEP) if inflater.needs_input else b""
                with counted("inflating"):
                    data = inflater.decompress(data, STEP)
                with counted("writing"):
                    output.write(data)


def start(code):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - began


def main():
    wheels, cores = Path(sys.argv[1]), len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/all", "wb") as output:
        settle(wheels, Path(scratch))
        for wheel in wheels.glob("*.whl"):
            receive_and_hash(wheel)
            inflate_and_write(wheel, output)
    print("Cold:", ", ".join(f"{work} {seconds:.1f} s" for work, seconds in spent.items()))
    print(
        f"  {spent.total():.1f} s of CPU, which is {spent.total() / cores:.1f} s on {cores} cores"
    )
    for code in ("pass", f"import {LIBRARIES}"):
        print(f"Warm: {median(start(code) for _ in range(15)):.3f} s for `{code}`")


if __name__ == "__main__":
    main()

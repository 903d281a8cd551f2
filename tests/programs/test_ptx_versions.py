"""Which driver reads which PTX. The values are the release history in NVIDIA's "PTX ISA"."""

import pytest

from gpu_env.vendors.nvidia.ptx import cuda_for_ptx, newest_ptx
from tests.support.programs import executable
from tests.support.venvs import kernels

FIRST_READ_BY = {
    **{f"7.{minor}": f"11.{minor}" for minor in range(9)},
    **{f"8.{minor}": f"12.{minor}" for minor in range(6)},
    "8.7": "12.8",
    "8.8": "12.9",
    **{f"9.{minor}": f"13.{minor}" for minor in range(6)},
}
WRITTEN_BY = {
    "12.4": "8.4",
    "12.6": "8.5",
    "12.8": "8.7",
    "12.9": "8.8",
    "13.0": "9.0",
    "13.1": "9.1",
    "13.2": "9.2",
}
"""For the releases that have a forward-compatibility driver."""


def test_the_first_release_to_read_each_ptx():
    assert {ptx: cuda_for_ptx(ptx) for ptx in FIRST_READ_BY} == FIRST_READ_BY
    assert cuda_for_ptx("8.6") == "12.7"  # 12.7 was a driver, with no toolkit.


def test_the_newest_ptx_of_each_release():
    assert {cuda: newest_ptx(cuda) for cuda in WRITTEN_BY} == WRITTEN_BY


@pytest.mark.parametrize(
    ("ptx", "runtime", "too_old", "new_enough"),
    [
        ((7, 8), "11.0", "515.43.04", "520.61.05"),
        ((8, 5), "12", "550.54.14", "555.42.02"),
        ((8, 6), "12", "560.28.03", "570.26"),
        ((8, 8), "12", "570.26", "575.51.03"),
        ((9, 1), "13", "580.65.06", "590.44.01"),
    ],
)
def test_a_program_with_only_ptx_needs_a_driver_that_reads_it(
    cli, tmp_path, ptx, runtime, too_old, new_enough
):
    source = kernels(ptx=[75], ptx_version=ptx)
    program = executable(tmp_path / "main", source=source, needs=[f"libcudart.so.{runtime}"])
    resolve = ("resolve", "--for-binary", program, "--arch", "8.0", "--json", "--driver")
    assert "PTX" in cli(*resolve, too_old, code=3).json["error"]["cause"]
    assert cli(*resolve, new_enough).json["wheels"]

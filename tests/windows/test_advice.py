"""`advise` for a machine with Windows, from any."""

import pytest

TARGET = ("--platform", "windows-x86_64", "--driver", "560.94", "--gpu", "RTX 3060")


def test_the_table_takes_pytorch_from_its_own_index(cli):
    mirror = ("--torch-index", "http://127.0.0.1:9/whl")
    out = cli("advise", "torch==2.6.0", "numpy", *TARGET, "--offline", *mirror).out
    assert "pip install torch==2.6.0 --index-url http://127.0.0.1:9/whl/cu12" in out


@pytest.mark.parametrize("source", [["--offline"], pytest.param([], marks=pytest.mark.index)])
def test_pypis_pytorch_is_no_answer(cli, source):
    err = cli("advise", "torch", *TARGET, *source, code=3).err
    assert "the CPU alone" in err and "--torch-index" in err


@pytest.mark.index
def test_tensorflow_and_jax_are_said_to_stay_on_the_cpu(cli):
    done = cli("advise", "tensorflow", "jax", *TARGET)
    assert done.err.count("run it in WSL2") == 2 and "cuda" not in done.out

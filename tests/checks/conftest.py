import pytest

from tests.support.environments import make_environment


@pytest.fixture(scope="session")
def small_prefix(tmp_path_factory):
    """An environment whose only library has cuRAND's name, and none of its functions."""
    folder = tmp_path_factory.mktemp("small")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPU_ENV_HOME", str(folder / "home"))
        return make_environment(folder, libraries={"curand": "libcurand.so.10"})

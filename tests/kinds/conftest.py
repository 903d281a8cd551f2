import pytest

from gpu_env.manifests.catalog import load_catalog


@pytest.fixture(scope="session")
def catalog():
    return load_catalog()

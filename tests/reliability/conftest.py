import pytest

from metaserver.testing.pools import simulated_pool


@pytest.fixture(scope="session")
def pool():
    return simulated_pool(models=40, servers=5, residues=60)

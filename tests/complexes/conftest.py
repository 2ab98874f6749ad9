import pytest

from metaserver.registry import Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.runners import Threads
from metaserver.structures.reading import read_paths
from tests.support.outside import unpacked


@pytest.fixture(scope="package")
def engine():
    runner = Threads(1)
    yield Engine(Registry(), runner)
    runner.close()


@pytest.fixture(scope="package")
def trimer_folder():
    return unpacked("data/complexes/T1119o.tar.xz") / "T1119o" / "models"


@pytest.fixture(scope="package")
def trimers(trimer_folder):
    return read_paths([trimer_folder])

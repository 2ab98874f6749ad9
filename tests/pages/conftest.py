import itertools

import pytest

from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from tests.support.browser import chromium, tab
from tests.support.daemon import Daemon

STRANGER = """
import enum
import numpy as np
from pydantic import Field
from metaserver.hookspecs import Consensus, Parameters, Verdict, hookimpl


class Pooling(enum.Enum):
    MEAN = "mean"
    MEDIAN = "median"


class Dials(Parameters):
    pooling: Pooling = Pooling.MEAN
    upside_down: bool = Field(False, description="Put the worst first.")
    power: int = Field(1, ge=1, le=4)
    range: float | None = None  # the site has its own use for this name


class Stranger(Consensus):
    name, description, parameters = "stranger", "A method from a loose file.", Dials

    def score(self, evidence, dials):
        scores = getattr(np, dials.pooling.value)(evidence.similarity["gdt-ts"], axis=1) ** dials.power
        return Verdict(np.minimum(1 - scores if dials.upside_down else scores, dials.range or 1))


@hookimpl
def register_methods(register):
    register(Stranger())
"""
_target_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def pool():
    """alpha is the best of its four servers and delta the worst."""
    return simulated_pool(12, 4, residues=90)


@pytest.fixture(scope="package")
def daemon(tmp_path_factory, pool):
    """Tests only read MONO, DIMER and BARE. To change something they take a `target`."""
    folder = tmp_path_factory.mktemp("pages")
    (folder / "plugins").mkdir()
    (folder / "plugins/stranger.py").write_text(STRANGER)
    dimer = simulated_pool(8, 4, residues=60, copies=2)
    with Daemon(folder, 'plugins = "plugins"') as daemon:
        daemon.add_target("MONO", pool.sequence, description="=1+1 <b>bold</b>", deadline="2100-01-01T00:00Z")
        daemon.upload("MONO", [*pool.files, RawFile("notes.pdb", b"nothing here")])
        daemon.add_target("DIMER", dimer.sequence, stoichiometry="A2")
        daemon.upload("DIMER", dimer.files)
        daemon.add_target("BARE", pool.sequence)
        for method in ("", "jury", "pcons", "stranger"):
            daemon.ranking("MONO", f"method={method}", 12)
        daemon.ranking("DIMER", models=8)
        yield daemon


@pytest.fixture
def target(daemon, pool):
    """A new target with all of the pool but its first model, alpha_TS1."""
    name = f"OWN{next(_target_numbers)}"
    daemon.add_target(name, pool.sequence)
    daemon.upload(name, pool.files[1:])
    daemon.ranking(name, models=11)
    return name


# Playwright runs an event loop in this thread, so it must end before any async test starts.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, daemon):
    with tab(browser, daemon.url) as page:
        yield page

"""Installs the project as its users do, into a clean environment that they can't write to."""

import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile

import pytest

from metaserver.testing import simulated_pool
from tests.support.daemon import Daemon, eventually
from tests.support.manual import PACKAGES, ROOT
from tests.support.outside import library, program

pytestmark = pytest.mark.skipif(
    not (os.environ.get("METASERVER_TEST_INSTALL") or os.environ.get("CI")),
    reason="needs a package index: set METASERVER_TEST_INSTALL=1",
)

LEFTOVERS = [f"metaserver/geometry/__pycache__/rmsd.{suffix}" for suffix in ("pyc", "nbi", "nbc")]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of today's files, with the leftovers of having been run."""
    git, copy = program("git"), tmp_path_factory.mktemp("checkout")
    for name in run(git, "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run(git, "init", cwd=copy)
    run(git, "add", ".", cwd=copy)
    run(git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Copy", cwd=copy)
    for name in LEFTOVERS:
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).touch()
    return copy


@pytest.fixture(scope="module")
def built(checkout):
    library("build")
    run(sys.executable, "-m", "build", "--sdist", "--wheel", cwd=checkout)
    return {file.suffix: file for file in (checkout / "dist").iterdir()}


def test_the_wheel_and_the_sdist_hold_every_source_file_and_no_cache(checkout, built):
    sources = run("git", "ls-files", *PACKAGES, cwd=checkout).stdout.split()
    with zipfile.ZipFile(built[".whl"]) as wheel, tarfile.open(built[".gz"]) as sdist:
        in_wheel, in_sdist = wheel.namelist(), {name.partition("/")[2] for name in sdist.getnames()}
    installed = {f"{PACKAGES[folder]}/{rest}" for folder, rest in (name.split("/", 1) for name in sources)}
    assert {name for name in in_wheel if ".dist-info/" not in name} == installed
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in in_wheel)
    assert in_sdist >= {*sources, "LICENSE", "README.md"}
    assert in_sdist.isdisjoint(LEFTOVERS)


class Installation:
    def __init__(self, folder):
        self.prefix, self.home = folder / "environment", folder / "home"
        self.home.mkdir()
        venv.create(self.prefix, symlinks=True)
        self.environment = {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home / ".cache")}
        self.environment |= {"PYTHONPATH": "", "NUMBA_CACHE_DIR": ""}
        # Root writes anywhere, until it gives up that capability.
        self.as_user = [] if os.geteuid() else [program("setpriv"), "--bounding-set=-dac_override"]

    def install(self, source):
        """Only the dependencies stay from an earlier install."""
        pip = [sys.executable, "-m", "pip", "--python", self.prefix / "bin/python"]
        run("chmod", "-R", "u+w", self.prefix)
        run(*pip, "uninstall", "--yes", "metaserver", cwd=self.home)
        run(*pip, "install", source, cwd=self.home)
        run("chmod", "-R", "a-w", self.prefix)
        assert subprocess.run([*self.as_user, "touch", self.prefix / "probe"], capture_output=True).returncode

    def metaserver(self, folder, *arguments):
        command = [*self.as_user, self.prefix / "bin/metaserver"]
        return run(*command, *arguments, cwd=folder, env=os.environ | self.environment).stdout

    def kernels(self):
        return {file: file.stat().st_mtime_ns for file in self.home.rglob("*.nb[ic]")}


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("installation"))
    yield installation
    run("chmod", "-R", "u+w", installation.prefix)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, installation, checkout, built):
    installation.install(built[".whl"] if request.param == "wheel" else f"git+{checkout.as_uri()}")
    return installation


def test_it_ranks_and_compiles_its_kernels_once(installed, tmp_path):
    simulated_pool().write(tmp_path / "models")
    table = installed.metaserver(tmp_path, "rank", "models", "--format", "tsv")
    assert len(table.splitlines()) == 13
    kernels = installed.kernels()
    assert kernels
    assert installed.metaserver(tmp_path, "rank", "models", "--format", "tsv") == table
    assert installed.kernels() == kernels
    assert not list(installed.prefix.rglob("*.nbi"))


def test_it_writes_a_config_and_a_plugin(installed, tmp_path):
    installed.metaserver(tmp_path, "init")
    installed.metaserver(tmp_path, "plugins", "new", "consensus", "my-score")
    listing = installed.metaserver(tmp_path, "plugins", "--config", "config.toml", "--plugins", "my-score")
    assert {"gdt-ts", "geometry", "weighted", "inbox", "my-score"} <= set(listing.split())


def test_it_serves_the_demo(installed, tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {" ".join(installed.as_user)} "{installed.prefix}/bin/python" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with Daemon(tmp_path, arguments=["--demo"], environment=installed.environment) as demo:
        best = eventually(lambda: demo.ranking("SIM1")["models"])[0]
        assert b"SIM1" in demo.get("/")
        eventually(lambda: best["model"].encode() in demo.get("/targets/SIM1"))
        assert demo.get("/static/live.js") == (ROOT / "metaserver/web/static/live.js").read_bytes()

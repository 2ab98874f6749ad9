"""A user's terminal: a folder, the project's commands on the PATH, and a private place for pip."""

import os
import shlex
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from tests.support.outside import unavailable

FIRST_SETUPTOOLS_WITH_WHEELS = 71


class Terminal:
    def __init__(self, home):
        self.folder, self.packages = home / "work", home / "packages"
        self.folder.mkdir()
        self.packages.mkdir()
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.packages),
        }

    def attempt(self, line):
        return subprocess.run(
            line,
            shell=True,
            cwd=self.folder,
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
        )

    def run(self, line):
        """Return what a command prints. `pip install` works offline, and leaves this environment alone."""
        if line.startswith("pip install"):
            _require_setuptools()
            line = (
                f"python -m {line} --no-index --no-build-isolation --target {shlex.quote(str(self.packages))}"
            )
        result = self.attempt(line)
        assert result.returncode == 0, f"$ {line}\n{result.stdout}{result.stderr}"
        assert "is left out" not in result.stderr, result.stderr
        return result.stdout

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text, encoding="utf-8")


def _require_setuptools():
    try:
        major = int(version("setuptools").partition(".")[0])
    except PackageNotFoundError:
        major = 0
    if major < FIRST_SETUPTOOLS_WITH_WHEELS:
        unavailable("needs the setuptools of the test extra")

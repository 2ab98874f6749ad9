"""The command line. Each module in `commands` defines the command of its own name.

Commands import the heavy parts inside their functions, so that `--help` answers at once.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import click

from metaserver.cli import commands
from metaserver.errors import MetaserverError


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="metaserver")
def metaserver() -> None:
    """Collect protein structure models and rank them by consensus.

    Results go to standard output, and progress and notes to standard error. A mistake is reported in one
    line, with an exit status other than 0.
    """


def main() -> None:
    """Run a command. A mistake costs one line, without a usage text or a traceback."""
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)  # spares a last collection of them all
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # only --threads decides how many cores work
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    try:
        sys.exit(metaserver.main(prog_name="metaserver", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except MetaserverError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except click.Abort:
        sys.exit(130)


def _fail(message: str, status: int = 1) -> None:
    click.echo(f"Error: {' '.join(message.splitlines())}", err=True)
    sys.exit(status)

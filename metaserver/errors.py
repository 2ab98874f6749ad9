"""The errors that users see as one line, without a traceback."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class MetaserverError(Exception):
    """Something the user can put right. The message says what."""


class InputError(MetaserverError):
    """A file, sequence, name, parameter or setting can't be used."""


class NotFound(InputError):
    """There is no target, model or partner of that name."""


class Conflict(InputError):
    """The request contradicts what is already stored."""


class Unconfirmed(Conflict):
    """The request may be a slip, and is carried out only when it is repeated with a confirmation."""


class TooLarge(InputError):
    """The input is past one of the stated limits."""


class StoreError(MetaserverError):
    """A database can't be read or written: the disk is full, or the file is damaged or too new."""


class TargetRemapped(StoreError):
    """The target's models were mapped anew, so work on the old ones was dropped."""

    def __str__(self) -> str:
        return "the target has changed; ask again"


class PluginFailed(MetaserverError):
    """A plugin raised, hung, crashed or returned nonsense."""

    def __init__(self, plugin: str, reason: str) -> None:
        super().__init__(plugin, reason)
        self.plugin, self.reason = plugin, reason

    def __str__(self) -> str:
        return f"plugin {self.plugin} failed: {self.reason}"


def describe(error: BaseException) -> str:
    """An error that isn't one of ours, with its type."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def first_mistake(error: ValidationError, *within: str) -> str:
    """One line that names the offending key, such as `server.port: input should be an integer`."""
    mistake = error.errors()[0]
    key = ".".join([*within, *map(str, mistake["loc"])])
    message = "unknown key" if mistake["type"] == "extra_forbidden" else mistake["msg"]
    message = message.removeprefix("Value error, ")
    return f"{key}: {message}" if key else message

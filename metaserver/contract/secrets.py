"""Secrets: the config file says where each one is kept, and whatever is read is hidden from then on."""

from __future__ import annotations

import json
import os
import re
from typing import Any, AnyStr
from urllib.parse import quote, quote_plus

from pydantic import BaseModel, ConfigDict, model_validator

from metaserver.contract.failures import CredentialsRefused
from metaserver.contract.fields import ConfigPath

HIDDEN = "[secret]"
SHORTEST_STRONG_SECRET = 8
KnownSecrets = tuple[set[str], set[str | None]]
_revealed: set[str] = set()
_variables: set[str | None] = set()  # of the environment, that the config names as holding a secret


class Secret(BaseModel):
    """Written `{ env = "NAME" }` or `{ file = "path" }`. It is read at each use, so it can be replaced."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)

    env: str | None = None
    file: ConfigPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_reference(cls, value: Any) -> Any:
        if not isinstance(value, dict) or len(value) != 1:
            raise ValueError('secrets stay out of this file: write { env = "NAME" } or { file = "path" }')
        return value

    def model_post_init(self, context: Any) -> None:
        _variables.add(self.env)

    def reveal(self) -> str:
        """Its value, which is removed from logs and from partners' replies from then on."""
        try:
            value = self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.env or "", "")
        except (OSError, UnicodeError) as error:
            raise CredentialsRefused(
                f"can't read the secret in {self.file}: {type(error).__name__}"
            ) from None
        if not (value := value.strip()):
            raise CredentialsRefused(f"{self.file or f'the environment variable {self.env}'} holds no secret")
        hide(value)
        return value


def environment_without_secrets() -> dict[str, str]:
    """The environment to start another program with, which may log it or, like `sbatch`, hand it on."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _variables and not name.startswith("METASERVER_")
    }


def spellings(secret: str) -> list[str]:
    """A secret as it is, and as it looks inside a URL or JSON."""
    return [secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]]


def hide(secret: str) -> None:
    """Have `scrubbed` remove this text from now on."""
    _revealed.update(spellings(secret))


def known() -> KnownSecrets:
    """For `add_known` in another process of the daemon."""
    return set(_revealed), set(_variables)


def add_known(secrets: KnownSecrets) -> None:
    _revealed.update(secrets[0])
    _variables.update(secrets[1])


def scrubbed(message: str) -> str:
    """The message without any secret that this process has read. A weak one goes where it stands alone."""
    message = scrubbed_data(message)
    for secret in filter(_is_weak, list(_revealed)):
        message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, message)
    return message


def scrubbed_data(data: AnyStr) -> AnyStr:
    """For files and mails. A secret such as 1234 is left, since it can't be told from an atom's number."""
    for secret in sorted(_revealed, key=len, reverse=True):
        if _is_weak(secret):
            continue
        if isinstance(data, str):
            data = data.replace(secret, HIDDEN)
        else:
            data = data.replace(secret.encode(), HIDDEN.encode())
    return data


def _is_weak(secret: str) -> bool:
    return len(secret) < SHORTEST_STRONG_SECRET

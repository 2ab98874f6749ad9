"""The token that opens the pages and the API."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from metaserver.contract.secrets import hide

VARIABLE = "METASERVER_TOKEN"


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    source: str
    is_new: bool = False


def existing_token(data: Path) -> Token | None:
    file = data / "token"
    if value := os.environ.get(VARIABLE, "").strip():
        return Token(value, VARIABLE)
    if file.exists() and (value := file.read_text().strip()):
        return Token(value, str(file))
    return None


def load_token(data: Path) -> Token:
    """The environment's, or else the data folder's, which the first start makes."""
    token = existing_token(data)
    if token is None:
        file = data / "token"
        token = Token(secrets.token_urlsafe(32), str(file), is_new=True)
        file.touch(0o600)
        file.write_text(f"{token.value}\n")
    hide(token.value)
    return token

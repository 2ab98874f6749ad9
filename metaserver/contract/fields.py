"""Types for settings, which refuse a mistake when the config file is read."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, ValidationInfo


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser()).absolute()


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should start with https:// or http:// and name a host")
    if "@" in parts.netloc:
        raise ValueError("secrets stay out of this file: take the user and password out of the address")
    return text


def _allowed_host(text: str) -> str:
    if not re.fullmatch(r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-fA-F:]+\])(:\d+)?", text):
        raise ValueError("should look like files.example.org, *.example.org or example.org:8443")
    return text.lower()


def _mail_address(text: str) -> str:
    if not re.fullmatch(r"[\w.+=%'-]+@[\w.-]+", text, re.ASCII):
        raise ValueError("should be a plain mail address, such as name@example.org")
    return text


def _mail_pattern(text: str) -> str:
    if not re.fullmatch(r"[\w.+=%'-]*@[\w.-]+", text, re.ASCII):
        raise ValueError("should look like name@example.org, or @example.org for a whole domain")
    return text.lower()


WebAddress = Annotated[str, AfterValidator(_web_address)]  # an http or https URL, without a password
AllowedHost = Annotated[str, AfterValidator(_allowed_host)]  # such as `*.example.org` or `example.org:8443`
MailAddress = Annotated[str, AfterValidator(_mail_address)]  # a plain mail address
MailPattern = Annotated[str, AfterValidator(_mail_pattern)]  # a mail address or an `@domain`
ConfigPath = Annotated[Path, AfterValidator(_beside_the_config)]  # a path from the config file's folder

"""What visitors to a public site are not shown."""

from __future__ import annotations

import re

from metaserver.config.root import Config
from metaserver.contract.secrets import HIDDEN, scrubbed_data

WITHHELD = "sign in to see the reason"


def reason_for(signed_in: bool, reason: str) -> str:
    """An outside service's error may name any host, port or address, so none of it is public."""
    return reason if signed_in or not reason else WITHHELD


def without_credentials(text: bytes, config: Config) -> bytes:
    """A partner's file may repeat the registration code, or a reply address with its job's token."""
    patterns = []
    if config.answers.author:
        patterns.append(rf"(?<![\w.]){re.escape(config.answers.author)}(?!\w)")
    for address in filter(None, [config.mail.address, *config.alerts.mail_to]):
        name, _, domain = map(re.escape, address.rpartition("@"))
        patterns.append(rf"(?i:{name}(\+[\w.-]*)?@{domain})")
    for pattern in patterns:
        text = re.sub(pattern.encode(), HIDDEN.encode(), text)
    return scrubbed_data(text)

"""What SMTP and IMAP share."""

from __future__ import annotations

from metaserver.contract.failures import CredentialsRefused
from metaserver.contract.secrets import Secret
from metaserver.net.errors import LoginRefused


def password_in(secret: Secret) -> str:
    try:
        return secret.reveal()
    except CredentialsRefused as error:
        raise LoginRefused(str(error)) from None

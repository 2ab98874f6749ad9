"""HTTP and mail as a partner plugin gets them: with its settings, and with the contract's errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from metaserver.contract.failures import CredentialsRefused, JobRejected, TryLater
from metaserver.contract.partner import PartnerSettings
from metaserver.contract.tools import Response
from metaserver.net.errors import LoginRefused, Rejected, Unavailable
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.net.smtp import Mailer


class PartnerHttp(HttpClient):
    def __init__(self, settings: PartnerSettings) -> None:
        super().__init__(
            HttpSettings(
                timeout=settings.timeout,
                total_timeout=settings.call_timeout,
                requests_per_minute=settings.requests_per_minute,
                max_download_mb=settings.max_download_mb,
                allowed_hosts=settings.allowed_hosts,
                retry_statuses=settings.retry_statuses,
                proxy=settings.proxy,
            )
        )

    async def request(self, method: str, url: str, **options: Any) -> Response:
        with _as_partner_errors():
            return await super().request(method, url, **options)


class PartnerMail:
    def __init__(self, mailer: Mailer) -> None:
        self._mailer = mailer

    def reply_address(self, token: str) -> str:
        with _as_partner_errors():
            return self._mailer.reply_address(token)

    async def send_text(self, to: str, subject: str, text: str, reply_to: str | None = None) -> None:
        with _as_partner_errors():
            await self._mailer.send_text(to, subject, text, reply_to)


@contextmanager
def _as_partner_errors() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise TryLater(str(error), error.retry_after) from None
    except LoginRefused as error:
        raise CredentialsRefused(str(error)) from None
    except Rejected as error:
        raise JobRejected(str(error)) from None

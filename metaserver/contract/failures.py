"""The ways in which a call to a partner fails. The core treats each differently."""

from __future__ import annotations

from metaserver.errors import MetaserverError


class PartnerError(MetaserverError):
    """A partner didn't do what was asked."""


class TryLater(PartnerError):
    """The partner is down or busy. All its jobs back off, for at least `retry_after` seconds."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class CredentialsRefused(PartnerError):
    """A secret is missing or wrong. The partner is paused until the operator resumes it or reloads."""


class JobRejected(PartnerError):
    """The partner won't ever answer for this target. The job fails; other jobs go on."""


class Unsuitable(JobRejected):
    """The target isn't of a kind that the partner takes. The job is skipped, which is nobody's fault."""

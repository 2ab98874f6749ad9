import pytest

from tests.support.clock import clock  # noqa: F401
from tests.support.mail import imap, imap_port, mail_section, smtp  # noqa: F401
from tests.support.organisers import running_site


@pytest.fixture
async def site():
    async with running_site() as running:
        yield running


@pytest.fixture
def sending(smtp):  # noqa: F811
    """The sections with which answers go to the loopback mail server."""
    return {"mail": mail_section(smtp), "answers": {"send": "mail"}}

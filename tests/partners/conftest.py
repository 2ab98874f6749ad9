from tests.support.clock import clock  # noqa: F401
from tests.support.mail import imap, imap_port, smtp  # noqa: F401

from tests.support.mail import imap, imap_port, smtp  # noqa: F401

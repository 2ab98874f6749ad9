from tests.support.clock import clock  # noqa: F401

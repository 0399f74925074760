import pytest

from tests.browser import browser, open_page  # noqa: F401
from tests.service.web.plant import Service


@pytest.fixture
def start():
    """start(variant) -> a service with no machines yet."""
    services = []

    def started(variant="timestamps", **options):
        services.append(Service(variant, **options))
        return services[-1]

    yield started
    for service in services:
        service.server.close()

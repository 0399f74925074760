import pytest

from modewatch.service.messages.history import EventWriter, History


@pytest.fixture(scope="session")
def model(printers):
    return printers.model


@pytest.fixture(scope="session")
def history(printers):
    return History(printers.log.machines, printers.log.events).in_order_of_time()


@pytest.fixture(scope="session")
def stream(model, history):
    return EventWriter(model.layout, history.machines).write(history.events)

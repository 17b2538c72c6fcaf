import socket

import pytest
from service import Service

# These tests change units and kernel settings as root.
if socket.gethostname() != "forebay-guest":
    raise pytest.UsageError("these tests run only in the machine that `make test-system` boots")


@pytest.fixture
def service():
    service = Service()
    yield service
    # pytest shows it if the test has failed.
    print(service.journal())
    service.remove()

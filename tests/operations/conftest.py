import pytest

from tests.support.client import Client

from .staff import signed_in


@pytest.fixture
def staff_of():
    """Signs in to a server as its superuser."""
    clients = []

    def sign_in(server):
        clients.append(Client(server.url).sign_in("admin"))
        return clients[-1]

    yield sign_in
    for client in clients:
        client.close()


@pytest.fixture
def root():
    return signed_in("root", is_superuser=True)

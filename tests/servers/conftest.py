import pytest

from tests.support.instances import public_folder
from tests.support.serving import Site


@pytest.fixture
def site():
    with public_folder() as root:
        yield Site(root)


@pytest.fixture(scope="module")
def shared_site():
    """For a daemon that serves a whole module. Each test adds users of its own."""
    with public_folder() as root:
        yield Site(root)

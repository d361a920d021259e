import pytest

from tests.cluster.hosts import can_make_hosts
from tests.cluster.servers import postgres_programs
from tests.needs import require


@pytest.fixture(autouse=True)
def needs_hosts():
    require(can_make_hosts() and postgres_programs(), "Test hosts need root, iproute2, nftables and PostgreSQL")

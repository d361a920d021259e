import os

import pytest

from tests.cluster.hosts import can_make_hosts
from tests.cluster.servers import postgres_programs


@pytest.fixture(autouse=True)
def needs_hosts():
    if not (can_make_hosts() and postgres_programs()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Test hosts need root, iproute2, nftables and PostgreSQL"
        )

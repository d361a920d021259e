"""PostgreSQL and Ray on test hosts. `tend` starts whatever has died, as systemd or Kubernetes would."""

import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.hosts import wait_until

RAY_PORT = 6379

# The `ray` command. Even when it is given its node's address, it would look for a route to a public one.
_RAY = """
import sys, ray._private.services, ray.scripts.scripts
address = sys.argv.pop(1)
ray._private.services.node_ip_address_from_perspective = lambda _=None: address
ray.scripts.scripts.main()
"""


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    return found[-1] if found else None


class Postgres:
    """With its data on a small disk of its own. The test itself comes in through a socket file."""

    def __init__(self, host, megabytes=400):
        self.host, self.password = host, secrets.token_hex(12)
        self.url = f"postgresql://rondel:{self.password}@{host.name}/postgres"
        self.local_url = f"postgresql://rondel@/postgres?host={host.folder}"
        (host.folder / "password").write_text(self.password)
        shutil.chown(host.folder, "postgres")
        host.run("sh", "-ec", f"mkdir /srv/disk; mount -t tmpfs -o size={megabytes}m tmpfs /srv/disk")
        access = ("--auth-local=trust", "--auth-host=scram-sha-256", "--pwfile=password")
        host.run(*self.command("initdb"), "-D", "/srv/disk/data", "-U", "rondel", "-E", "UTF8", "--no-locale", *access)
        host.run("sh", "-c", "echo 'host all all samenet scram-sha-256' >>/srv/disk/data/pg_hba.conf")
        self._server = None
        self.tend()
        wait_until(self.is_ready, "Starting PostgreSQL")

    def command(self, program):
        return ("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", postgres_programs() / program)

    def tend(self):
        if self._server is None or self._server.poll() is not None:
            self.host.kill_all()
            settings = ("-h", "*", "-k", self.host.home, "-c", "max_wal_size=64MB")
            self._server = self.host.start("postgres", *self.command("postgres"), "-D", "/srv/disk/data", *settings)

    def is_ready(self):
        return not self.host.run(
            *self.command("pg_isready"), "-h", self.host.home, "-U", "rondel", "-d", "postgres", check=False
        ).returncode


class Ray:
    """A head with no CPUs for workers, and nodes that have some."""

    def __init__(self, head):
        self.head, self.address, self._nodes = head, f"{head.address}:{RAY_PORT}", {}
        self._variables = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            # A dead node is noticed in seconds, and not in a minute.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "2000",
            "RAY_health_check_failure_threshold": "4",
        }
        self.add(head, 0, "--head", f"--port={RAY_PORT}", "--include-dashboard=false", "--temp-dir=/srv/tmp/ray")

    def add(self, host, cpus, *options, wait=True):
        host.variables |= self._variables
        # With this file, Ray does not ask cloud metadata addresses where it is running.
        host.run("sh", "-c", "echo {} >~/ray_bootstrap_config.yaml")
        options = (*(options or [f"--address={self.address}"]), f"--node-ip-address={host.address}")
        self._nodes[host] = None, (*options, f"--num-cpus={cpus}", f"--object-store-memory={80 << 20}")
        self.tend()
        if wait:
            self.await_node(host)

    def await_node(self, host):
        wait_until(
            lambda: "Ray runtime started" in host.network.log(f"ray-{host.name}"), f"Starting Ray on {host.name}"
        )

    def tend(self):
        for host, (process, options) in self._nodes.items():
            if process is None or process.poll() is not None:
                self._nodes[host] = (
                    host.start(f"ray-{host.name}", "python", "-c", _RAY, host.address, "start", "--block", *options),
                    options,
                )


@contextmanager
def filled(host, folder):
    """The disk of `folder`, which must be a small one, has no room."""
    host.run("dd", "if=/dev/zero", f"of={folder}/filler", "bs=1M", "count=1000", check=False)
    try:
        yield
    finally:
        host.run("rm", f"{folder}/filler")

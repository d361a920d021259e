"""Hosts made of Linux namespaces, on a network that has no way out. It needs root, iproute2 and nftables.

Each has its own name, address, processes and temporary files. It sees its folder as /srv/NAME, and no other host's.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

HANG_SECONDS = 120
SHARED = Path("/srv/shared")
"""What all hosts have in common, for the test's own notes."""


def can_make_hosts():
    return os.geteuid() == 0 and all(map(shutil.which, ("ip", "nft", "unshare", "nsenter")))


def wait_until(condition, what, seconds=HANG_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} took over {seconds} seconds"
        time.sleep(0.03)
    return found


class Host:
    def __init__(self, network, name, address):
        self.network, self.name, self.address = network, name, address
        self.folder, self.home = network.root / name, Path("/srv", name)
        self.folder.mkdir()
        self.variables = {"HOME": "/srv/home", "TMPDIR": "/srv/tmp"}
        self._started = []
        root = shlex.quote(str(network.root))
        boot = f"""
            hostname {name}; ip link set lo up
            mount -t tmpfs tmpfs /srv; mount -t tmpfs tmpfs /dev/shm
            mkdir -m 1777 /srv/home /srv/tmp {self.home} {SHARED}
            mount --bind {root}/{name} {self.home}; mount --bind {root}/shared {SHARED}
            mount --bind {root}/hosts /etc/hosts
            echo up; read -r _
        """
        # Its first process ends when this one does, however that ends, and takes all of the host's with it.
        namespaces = ["--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-ec", boot], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self._holder.stdout.readline() == "up\n", f"The host {name} could not be made."
        (self._first,) = psutil.Process(self._holder.pid).children()
        self.pid = self._first.pid

    def run(self, *command, check=True, **variables):
        done = subprocess.run(
            self._inside(command),
            env=self._environment(variables),
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
        )
        assert not (check and done.returncode), f"{command} on {self.name}: {done.stdout}{done.stderr}"
        return done

    def start(self, log, *command, **variables):
        """Its output is added to the file `log` in the network's logs."""
        with (self.network.logs / log).open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
            self._started.append(subprocess.Popen(self._inside(command), env=self._environment(variables), **streams))
        return self._started[-1]

    def processes(self, title=""):
        """The host's own, whose command line has `title`."""
        ours, found = Path(f"/proc/{self.pid}/ns/pid").readlink(), []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                inside = Path(f"/proc/{process.pid}/ns/pid").readlink() == ours and process != self._first
                if inside and title in " ".join(process.cmdline()) and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def kill_all(self):
        while found := self.processes():
            for process in found:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    @contextmanager
    def cut_off(self):
        """Every packet to or from another host is dropped without a word."""
        rules = "".join(
            f'chain {hook} {{ type filter hook {hook} priority 0; {way} "eth0" drop; }}; '
            for hook, way in (("input", "iifname"), ("output", "oifname"))
        )
        self.run("nft", f"table inet cut {{ {rules}}}")
        try:
            yield
        finally:
            self.run("nft", "delete table inet cut")

    def close(self):
        self._holder.stdin.close()
        for process in self._started:
            process.kill()
            process.wait()
        self._holder.wait()
        self._holder.stdout.close()

    def _inside(self, command):
        namespaces = ["--net", "--uts", "--mount", "--pid"]
        return ["nsenter", f"--target={self.pid}", *namespaces, "env", f"--chdir={self.home}", *map(str, command)]

    def _environment(self, variables):
        kept = {name: os.environ[name] for name in ("PYTHONPATH", "OMP_NUM_THREADS") if name in os.environ}
        # Matplotlib would otherwise search for fonts anew in each empty home.
        kept["MPLCONFIGDIR"] = str(Path.home() / ".cache/matplotlib")
        return kept | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | self.variables | variables


class Network:
    def __init__(self, root, stack):
        self.root, self.logs, self.shared = root, root / "logs", root / "shared"
        self._stack, self._count = stack, 0
        self.logs.mkdir()
        self.shared.mkdir()
        (root / "hosts").write_text("127.0.0.1 localhost\n")
        self._switch = self._made("switch", None)
        self._switch.run("sh", "-ec", "ip link add lan type bridge; ip link set lan up")

    def host(self, name):
        self._count += 1
        host, port = self._made(name, f"10.213.0.{self._count}"), f"port{self._count}"
        cable = ["eth0", "netns", str(host.pid), "type", "veth", "peer", "name", port, "netns", str(self._switch.pid)]
        subprocess.run(["ip", "link", "add", *cable], check=True)
        self._switch.run("ip", "link", "set", port, "master", "lan", "up")
        host.run("sh", "-ec", f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")
        with (self.root / "hosts").open("a") as names:
            names.write(f"{host.address} {name}\n")
        return host

    def log(self, name):
        return (self.logs / name).read_text(errors="replace")

    def _made(self, name, address):
        host = Host(self, name, address)
        self._stack.callback(host.close)
        return host


@contextmanager
def network():
    """If the block fails, the ends of the logs are added to its error."""
    with tempfile.TemporaryDirectory(prefix="rondel-hosts-") as root, ExitStack() as stack:
        made = Network(Path(root), stack)
        try:
            yield made
        except Exception as error:
            for log in sorted(made.logs.iterdir()):
                error.add_note(f"--- {log.name}\n{made.log(log.name)[-2500:]}")
            raise


def inner(process):
    """The command itself, of what `Host.start` gave."""
    return wait_until(psutil.Process(process.pid).children, "Starting a command")[0]

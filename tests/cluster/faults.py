"""A seeded fault harness: runs on a cluster of test hosts, with something going wrong in every phase.

Each run has two rollout actors, an expert actor and a trainer on two Ray nodes. A remote labeler and a worker from
outside take part through two replicas. After each fault the run must get on again, or be resumed once.
"""

import itertools
import random
import shutil
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from psycopg.rows import namedtuple_row

from rondel_db.database import Database
from tests.cluster.audit import WATCH_OWNERS, audit
from tests.cluster.hosts import inner, network, wait_until
from tests.cluster.servers import Postgres, Ray, filled

PHASES = ("baseline", "collect", "train", "evaluate", "final")
KINDS = (
    "kill_rollout",
    "kill_expert",
    "kill_trainer",
    "kill_replica",
    "kill_coordinator",
    "kill_node",
    "restart_postgres",
    "partition",
    "pause",
    "fill_disk",
    "hang_environment",
    "crash_environment",
)
QUOTA = 120
SILENT_SECONDS = 4

_SETTINGS = {
    "rounds": 10_000,
    "labels_per_round": QUOTA,
    "beta": 0.3,
    "workers": 2,
    "train.steps": 150,
    "train.batch_size": 16,
    "policy.hidden": 16,
    "evaluation.episodes": 6,
    "labeling.lease_seconds": SILENT_SECONDS - 1,
    "cluster.silent_seconds": SILENT_SECONDS,
    "cluster.hang_seconds": SILENT_SECONDS + 2,
    "cluster.patience_seconds": 120,
}
_LIMIT_IN_A_HELD_PHASE = 2
"""Episodes are held open to keep a run in its baseline or its final phase. So nothing gets done, and a third loss
would rightly fail it."""


def plan(seed, runs, faults):
    """For each run, its `(phase, kind)` pairs. Each phase meets every kind before it meets any again."""
    rng = random.Random(seed)
    decks = {
        phase: itertools.chain.from_iterable(rng.sample(KINDS, len(KINDS)) for _ in itertools.count())
        for phase in PHASES
    }
    middle = itertools.cycle(PHASES[1:-1])
    for _ in range(runs):
        first, last = ([phase] * _LIMIT_IN_A_HELD_PHASE for phase in (PHASES[0], PHASES[-1]))
        phases = [*first, *itertools.islice(middle, faults - len(first) - len(last)), *last]
        yield [(phase, next(decks[phase])) for phase in phases]


@contextmanager
def cluster(seed):
    with network() as made:
        yield Cluster(made, random.Random(seed))


class Cluster:
    def __init__(self, made, rng):
        self.network, self.rng = made, rng
        self.head, self.edge, *self.nodes = (made.host(name) for name in ("head", "edge", "node1", "node2"))
        self.postgres, self.ray = Postgres(made.host("db")), Ray(self.head)
        for node in self.nodes:
            self.ray.add(node, cpus=2, wait=False)
        for host in self.head, self.edge:
            shutil.copy(Path(__file__).with_name("world.py"), host.folder)
        self.head.run("sh", "-ec", "mkdir /srv/runs; mount -t tmpfs -o size=100m tmpfs /srv/runs")
        Database(self.postgres.local_url).close()
        self._connection = None
        self._sql(WATCH_OWNERS)
        self._pin = self.edge.run("rondel", "credentials", "keys").stdout.split("&")[1].strip()
        self.edge.variables["RONDEL_TOKEN"] = (self.edge.folder / "keys/token").read_text()
        self.replicas, self.guests, self._lives = {8470: None, 8480: None}, {}, itertools.count()
        self.coordinator = self.run_id = None
        self._tend()

    def carry_out(self, name, faults, **settings):
        """One run. Returns its audit, with the faults as they were struck and whether each took a resume."""
        self._folder, self.run_id, self._resumes, self.guests, struck = f"/srv/runs/{name}", None, [], {}, []
        self._hold("evaluate", any(phase == "baseline" for phase, _ in faults))
        self._hold("final", any(phase == "final" for phase, _ in faults))
        flags = [f"--set={key}={value}" for key, value in (_SETTINGS | settings).items()]
        source = ("--env", "world.py:World", "--expert", "world.py:expert", "--ray-address", self.ray.address)
        self._may_resume = False
        self.coordinator = self._coordinate("run", *source, "--out", self._folder, *flags)
        self.run_id = self._until(lambda: self._sql("SELECT id FROM runs WHERE name = %s", name), "Creating the run").id
        for phase, kind in faults:
            self._bring_to(phase)
            began, resumes, self._may_resume = time.monotonic(), len(self._resumes), True
            detail = getattr(self, kind)()
            self._await_recovery(phase)
            resumed, seconds = len(self._resumes) > resumes, time.monotonic() - began
            struck.append({"phase": phase, "kind": kind, "on": detail, "resumed": resumed, "seconds": seconds})
            print(name, *struck[-1].values(), file=sys.stderr)
        self._bring_to(None)
        self._until(lambda: all(guest.poll() == 0 for guest in self.guests.values()), "The guests' leaving")
        found = audit(self._connection, self.run_id, self.network.shared / f"ledger-{self.run_id}", QUOTA)
        self.coordinator = None
        return {"audit": found, "faults": struck, "resumes": self._resumes}

    def kill_rollout(self):
        return self._kill("ray::rondel-rollout")

    def kill_expert(self):
        return self._kill("ray::rondel-expert")

    def kill_trainer(self):
        return self._kill("ray::rondel-trainer")

    def kill_replica(self):
        inner(self.replicas[port := self.rng.choice(list(self.replicas))]).kill()
        return port

    def kill_coordinator(self):
        inner(self.coordinator).kill()
        self.coordinator.wait()

    def kill_node(self):
        (node := self.rng.choice(self.nodes)).kill_all()
        return node.name

    def restart_postgres(self):
        self.postgres.host.kill_all()
        time.sleep(1)

    def partition(self):
        host = self.rng.choice([self.head, self.edge, self.postgres.host, *self.nodes])
        with host.cut_off():
            time.sleep(self.rng.uniform(0.5, 2) * SILENT_SECONDS)
        return host.name

    def pause(self, whom=None):
        """For longer than a lease. A paused coordinator wakes to find that another has taken the run."""
        whom = whom or self.rng.choice(["coordinator", "replica", *self.guests, "rollout", "expert", "trainer"])
        started = {"coordinator": self.coordinator, "replica": self.replicas[8470]} | self.guests
        process = inner(started[whom]) if whom in started else self._actor(f"ray::rondel-{whom}")
        process.suspend()
        if whom == "coordinator":
            owner, self._folder = self._now().owner, f"{self._folder}-{next(self._lives)}"
            self._resume("--run", self.run_id)
            self._until(lambda: (now := self._now()) and now.owner != owner, "Taking the run over")
        else:
            time.sleep(SILENT_SECONDS + 1.5)
        with suppress(psutil.NoSuchProcess):
            process.resume()
        if whom in started:
            # nsenter stops when its command does.
            started[whom].send_signal(signal.SIGCONT)
        if whom == "coordinator":
            self._until(lambda: started[whom].poll() is not None, "The deposed coordinator's end")
        return whom

    def pause_coordinator(self):
        return self.pause("coordinator")

    def fill_disk(self):
        host, folder = self.rng.choice([(self.postgres.host, "/srv/disk")] * 2 + [(self.head, "/srv/runs")])
        with filled(host, folder):
            time.sleep(SILENT_SECONDS)
        return host.name

    def hang_environment(self):
        self._break("hang")

    def crash_environment(self):
        self._break("crash")

    def _break(self, how):
        (order := self.network.shared / how).touch()
        self._until(lambda: not order.exists(), f"An environment's {how}")

    def _kill(self, title):
        with suppress(psutil.NoSuchProcess):
            self._actor(title).kill()

    def _actor(self, title):
        return self.rng.choice(
            self._until(lambda: [one for node in self.nodes for one in node.processes(title)], title)
        )

    def _bring_to(self, phase):
        if phase != "baseline":
            self._hold("evaluate", False)
        if phase in ("final", None):
            self._await_rounds(0)

        def arrived():
            if phase in ("final", None):
                # As `rondel stop` does it, again after each resume.
                self._sql("UPDATE runs SET stopping = true WHERE id = %s AND NOT stopping RETURNING id", self.run_id)
            now = self._now()
            return now and now.phase == phase and now.state == ("running" if phase else "finished")

        if phase is None:
            self._hold("final", False)
        self._until(arrived, f"Reaching the phase {phase}")
        if phase is None:
            self._until(lambda: self.coordinator.poll() == 0, "The coordinator's end")

    def _await_recovery(self, phase):
        if phase in ("baseline", "final"):
            time.sleep(SILENT_SECONDS / 2)
            self._bring_to(phase)
        else:
            self._await_rounds(self._until(self._now, "Reading the run").judged + 1)

    def _await_rounds(self, count):
        self._until(lambda: (now := self._now()) and now.judged > count, "Getting on after a fault")

    def _hold(self, purpose, held):
        path = self.network.shared / f"hold-{purpose}"
        path.touch() if held else path.unlink(missing_ok=True)

    def _now(self):
        judged = "SELECT count(evaluation) FROM rounds WHERE run_id = id"
        return self._sql(f"SELECT state, phase, owner, ({judged}) AS judged FROM runs WHERE id = %s", self.run_id)

    def _sql(self, query, *values):
        """The first row, or None while the database is away."""
        try:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect(self.postgres.local_url, autocommit=True, row_factory=namedtuple_row)
            cursor = self._connection.execute(query, values or None)
            return cursor.fetchone() if cursor.description else None
        except psycopg.OperationalError:
            return None

    def _until(self, condition, what):
        return wait_until(lambda: self._tend() or condition(), what)

    def _tend(self):
        """Start whatever has died. Only the coordinator needs a person to do that."""
        self.postgres.tend()
        self.ray.tend()
        for port, process in self.replicas.items():
            if process is None or process.poll() is not None:
                ports = ("--http-port", port, "--grpc-port", port + 1)
                serve = ("serve", "--db", self.postgres.url, "--host", "edge", "--credentials", "keys", *ports)
                self.replicas[port] = self.edge.start(f"replica-{port}", "rondel", *serve)
        if not (self.coordinator and self.run_id):
            assert not (self.coordinator and self.coordinator.poll()), "The run did not start."
            return
        link, own = f"https://edge:8470/?run={self.run_id}&{self._pin}", ("--expert", "world.py:expert")
        for command, options in (("label", own), ("worker", ("--env", "world.py:World"))):
            # A labeler must outlast every fault. A worker's environment can take it down.
            if command not in self.guests or (command == "worker" and self.guests[command].poll()):
                self.guests[command] = self.edge.start(command, "rondel", command, link, *options)
        assert not self.guests["label"].poll(), "The labeler has given up."
        if self.coordinator.poll():
            self._resume()

    def _resume(self, *options):
        assert self._may_resume, "One fault has needed a second resume."
        self._may_resume = False
        self._resumes.append(
            self.network.log("coordinator").splitlines()[-1] if self.coordinator.returncode == 1 else ""
        )
        wait_until(lambda: self.postgres.tend() or self.postgres.is_ready(), "PostgreSQL's return")
        self.coordinator = self._coordinate("resume", self._folder, *options)

    def _coordinate(self, *arguments):
        life = f"coordinator {next(self._lives)}"
        return self.head.start("coordinator", "rondel", *arguments, "--db", self.postgres.url, PGAPPNAME=life)

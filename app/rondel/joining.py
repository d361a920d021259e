"""Taking part in a run from outside Ray, as its expert or with an environment. No code that it names is imported."""

import os
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi

from rondel.arguments import Source
from rondel.remote import remote_run
from rondel.view import View
from rondel_core.config import REMOTE, RunConfig
from rondel_core.errors import FinishedError, InputError, NotFoundError, UnavailableError, cause_of
from rondel_core.experts.loading import load_expert
from rondel_core.fleet import private_randomness
from rondel_core.orders import Job
from rondel_core.patience import patiently
from rondel_core.people import check_chosen_name
from rondel_core.problem import Problem
from rondel_core.spaces import Spaces
from rondel_core.status import State
from rondel_core.tasks import TASKS
from rondel_core.watchdog import watchdog
from rondel_proto.client import Client, Endpoint
from rondel_workers.assignment import Assignment
from rondel_workers.attendance import Attendance
from rondel_workers.labeler import ExpertWorker

# Shorter than a run's own service stays after its end, so that the last claim hears of it.
_CLAIM_WAIT_SECONDS = 1
_REPLICAS_SECONDS = 5
_REPORT_SECONDS = 30


def label(
    url: str,
    expert: Source,
    *,
    name: str | None = None,
    run: str | None = None,
    gpu: bool = False,
    patience: float = 300,
    quiet: bool = False,
) -> int:
    """Answer a run's queries until it has finished. Returns how many were answered."""
    view, name = View(quiet), _name(name)
    with _connected(url, run, patience) as linked:
        client, run_id = linked.client, linked.run_id
        outline, horizon, limit = client.describe_run(run_id)
        loaded = load_expert(_given(expert), Spaces.from_json(outline.spaces), outline.time_limit, gpu)
        if loaded.live:
            raise InputError(
                f"The expert '{loaded.name}' remembers its episode or reads the simulator, so it must be beside the "
                "environment. Give it to `rondel run` or to `rondel worker` as --expert."
            )
        view.note(f"Labeling run {run_id} with {loaded.name}. Ctrl-C stops.")
        worker = ExpertWorker(client, run_id, name, loaded, limit, horizon)
        looked = reported = time.monotonic()
        shown = 0
        with suppress(FinishedError):
            while True:
                worker.answer(_CLAIM_WAIT_SECONDS)
                if (now := time.monotonic()) - looked > _REPLICAS_SECONDS:
                    looked = now
                    client.find_replicas(run_id)
                if now - reported > _REPORT_SECONDS and worker.answered > shown:
                    reported, shown = now, worker.answered
                    view.note(f"{shown:,} states answered")
        view.note(f"The run has finished. {worker.answered:,} states answered.")
        return worker.answered


def work(
    url: str,
    env: Source | None = None,
    expert: Source | None = None,
    *,
    envs: int = 1,
    name: str | None = None,
    run: str | None = None,
    trust_code: bool = False,
    patience: float = 300,
    quiet: bool = False,
) -> None:
    """Collect and evaluate for a run until it has finished, in at most `envs` environments.

    With an `expert` of its own the worker labels its states itself. Otherwise it asks the run's.
    """
    from rondel_workers.local_pool import torch_threads
    from rondel_workers.rollout import RolloutWorker

    view, name = View(quiet), _name(name)
    if envs < 1:
        raise InputError(f"envs must be 1 or more, but is {envs}.")
    with _connected(url, run, patience) as linked, private_randomness(), torch_threads(1):
        run_id = linked.run_id
        problem: Problem | None = None

        def join() -> tuple[Assignment, str]:
            nonlocal problem
            endpoint = linked.own_service()
            with closing(Client(endpoint)) as own:
                config, _, ticket = own.join(run_id)
                problem = problem or _problem(config, env, expert, trust_code)
                if own.join(run_id, problem.outline())[1] and not problem.has_expert:
                    raise InputError("The run's expert answers only beside the environment. Give it here as --expert.")
            # A service that has gone is given up soon, to look for the one that a resume starts.
            cluster = config.cluster.model_copy(update={"patience_seconds": config.cluster.silent_seconds})
            return Assignment(
                run_id, endpoint, config.model_copy(update={"cluster": cluster}), problem, None, envs
            ), ticket

        with suppress(FinishedError):
            while True:
                assignment, ticket = patiently(join, patience)
                view.note(f"Working for run {run_id} in {assignment.problem.env.name}. Ctrl-C stops.")
                attendance = Attendance(assignment, Job.ROLLOUT, name, ticket=ticket)
                try:
                    with (
                        watchdog(assignment.config.cluster.hang_seconds),
                        closing(RolloutWorker(assignment, 0, attendance.hurried, attendance.note_waiting)) as worker,
                    ):
                        attendance.serve(worker.carry_out)
                    break
                except (UnavailableError, NotFoundError) as error:
                    view.note(f"{error}\nLooking for the run for {patience:g} seconds.", "yellow")
                except BaseException as error:
                    attendance.leave("it was stopped." if isinstance(error, KeyboardInterrupt) else cause_of(error))
                    raise
        view.note("The run has finished.")


@dataclass(frozen=True)
class _Linked:
    """A run, as a link reaches it."""

    client: Client
    """It knows every replica."""
    run_id: str
    endpoint: Endpoint
    """The link's own replica, as it is reached from here."""
    listed_as: str
    """The address that this replica has for itself. Behind a tunnel or a published port it may mean nothing here."""

    def own_service(self) -> Endpoint:
        for replica in (replica for replica in self.client.find_replicas(self.run_id) if replica.coordinates):
            found = self.endpoint if replica.grpc == self.listed_as else Endpoint.of(replica, self.endpoint.token)
            if found.is_as_safe_as(self.endpoint):
                return found
        if self.client.get_run(self.run_id).state == State.FINISHED:
            raise FinishedError
        raise UnavailableError("The run has no coordinator that can be reached from here. `rondel resume` starts one.")


@contextmanager
def _connected(url: str, run: str | None, patience: float) -> Iterator[_Linked]:
    with remote_run(url, run) as remote:
        first, *others = remote.replicas()
    link = urlsplit(url.strip())
    host = link.netloc.removesuffix(f":{link.port}")
    endpoint = replace(Endpoint.of(first, remote.token), address=f"{host}:{first.grpc.rpartition(':')[2]}")
    if link.scheme == "https" and not first.certificate:
        # A proxy has the TLS, and must have it for gRPC too.
        authorities = ssl.get_default_verify_paths().cafile or certifi.where()
        endpoint = replace(endpoint, certificate=Path(authorities).read_text())
    with closing(Client(endpoint, patience=patience)) as client:
        client.know_replicas([first, *others])
        yield _Linked(client, remote.id, endpoint, first.grpc)


def _problem(config: RunConfig, env: Source | None, expert: Source | None, trust_code: bool) -> Problem:
    if config.policy.own_code and not trust_code:
        raise InputError(
            f"The run's policy needs the code at {config.policy.own_code[0]}. If you trust it, add --trust-code."
        )
    if env is not None:
        # The worker's own environment comes as it is to be used.
        config = config.model_copy(update={"wrappers": ()})
    elif config.wrappers:
        raise InputError("The run's environment has wrappers. Name a function that makes it so here, with --env.")
    built_in = [name for task in TASKS.values() for name in (task.env, task.expert)]
    if env is None and (config.env == REMOTE or (":" in config.env and config.env not in built_in)):
        raise InputError("Name this machine's environment with --env. A worker imports no code that the run names.")
    if expert is None and config.scripted_expert in built_in:
        expert = config.scripted_expert
    if expert is None and config.scripted_expert:
        expert = REMOTE
    problem = Problem.inspect(config, _given(env), _given(expert))
    if problem.vector and (problem.vector > config.envs_per_worker or config.mode != "scripted"):
        raise InputError(
            f"For this vector environment, the run needs a scripted expert and rollout.envs={problem.vector}."
        )
    if config.mode != "scripted":
        return problem.with_camera()
    return replace(problem, labels_live=problem.has_expert)


def _given(source: Source | None) -> Any:
    return os.fspath(source) if isinstance(source, os.PathLike) else source


def _name(given: str | None) -> str:
    check_chosen_name(name := given or socket.gethostname())
    return name

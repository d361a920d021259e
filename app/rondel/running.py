"""Starting and resuming runs: where the service, the database, Ray and the workers are wired together.

Heavy modules are imported late, so that they load while Ray starts.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rondel.arguments import Arguments, Source
from rondel.folder import Manifest, RunFolder
from rondel_core import settings
from rondel_core.config import PolicyConfig, RunConfig
from rondel_core.errors import InputError
from rondel_core.status import RunStatus
from rondel_workers.embedded_ray import embedded_ray

if TYPE_CHECKING:
    from rondel.view import View
    from rondel_core.problem import Problem
    from rondel_db.database import Database
    from rondel_services.pool import Pool
    from rondel_workers.assignment import Assignment

_LINGER_SECONDS = 2


class Result(RunStatus):
    """A finished run's status, and where its files are."""

    folder: Path


@dataclass(frozen=True)
class _Ready:
    """A run that has passed every check that can be made before anything is stored."""

    config: RunConfig
    problem: "Problem"
    make_pool: "Callable[[Assignment], AbstractContextManager[Pool]]"


def run(
    task: str | os.PathLike[str] | None = None,
    *,
    env: Source | None = None,
    expert: Source | None = None,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Run DAgger to its end.

    `task` is a built-in task's name or a TOML file. `options` are the settings of docs/configuration.md,
    such as `rounds=5`, `out="runs/first"` or `train={"steps": 1000}`. Raises `RondelError`.
    """
    arguments = Arguments.of({"env": env, "expert": expert, **options})
    config = settings.build(settings.read_source(None if task is None else os.fspath(task)) | arguments.values)
    if config.out is not None:
        RunFolder(config.out).require_unused()
    with _prepared(config, arguments) as ready, ExitStack() as stack:
        from rondel.storage import own_database, recorded
        from rondel_db import runs
        from rondel_db.database import Database

        shared = stack.enter_context(closing(Database(config.db))) if config.db else None
        name = config.task or Path(config.env.replace(".py:", "-")).name
        folder = RunFolder.fresh(name) if config.out is None else RunFolder(config.out)
        folder.create()
        stack.enter_context(folder.owned())
        folder.require_unused()
        database = shared or stack.enter_context(closing(Database(own_database(folder))))
        run_id, problem = secrets.token_hex(6), ready.problem
        described = (problem.spaces.to_json(), problem.fingerprint(), problem.fps)
        runs.create(database, run_id, folder.path.resolve().name, config, *described)
        folder.write_manifest(Manifest(run_id=run_id, database=shared and recorded(shared.url)))
        return _carry_out(ready, database, run_id, folder, quiet)


def resume(
    folder: str | os.PathLike[str],
    *,
    env: Source | None = None,
    expert: Source | None = None,
    db: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Continue a run from its last committed label. `options` may extend it, as `rounds=20` does.

    `env` and `expert` are needed only if the run was given objects that cannot be imported.
    """
    from rondel.storage import opened
    from rondel.view import View
    from rondel_db import control, queue, reports, runs

    home, arguments = RunFolder(folder), Arguments.of({"env": env, "expert": expert, **options})
    with opened(home, db) as (database, run_id), home.owned():
        stored = runs.get(database, run_id)
        config = settings.revise(stored.config, arguments.values)
        status = reports.status(database, run_id)
        done = status.target_reached or len(status.rounds) >= config.max_rounds
        if config == stored.config and status.final and done and not control.owes_training(database, run_id):
            stopped_early = config.target_score and status.target_reached
            more = "a higher --target-score" if stopped_early else f"--rounds with more than {len(status.rounds)}"
            View(quiet).note(f"This run has finished. To go on, give {more}.")
            return _wrap_up(status, config, home, View(quiet))
        arguments.require(config, "env", "expert")
        with _prepared(config, arguments) as ready:
            before, now = stored.fingerprint, ready.problem.fingerprint()
            if changed := [key for key in sorted({*before, *now}) if before.get(key) != now.get(key)]:
                told = "; ".join(f"{key} was {before.get(key)} and is now {now.get(key)}" for key in changed)
                raise InputError(f"The environment has changed since the run began: {told}. Start a new run.")
            runs.reopen(database, run_id, config)
            if ready.problem.labels_live:
                # The expert has been rewritten since they were queued, and can no longer answer afterwards.
                queue.withdraw(database, run_id)
            return _carry_out(ready, database, run_id, home, quiet)


@contextmanager
def _prepared(config: RunConfig, arguments: Arguments) -> Iterator[_Ready]:
    with ExitStack() as stack:
        connected = stack.enter_context(embedded_ray()) if config.workers else None
        from rondel_core.fleet import private_randomness
        from rondel_core.problem import Problem

        stack.enter_context(private_randomness())
        problem = Problem.inspect(config, **arguments.callables).tried_out(config)
        if config.policy != PolicyConfig():
            # The default fits any spaces, and is not worth importing torch into this process for.
            from rondel_core.training.fit import try_out

            try_out(problem.spaces, config.policy)
        if config.mode != "scripted":
            from rondel_core.controls import controls_for

            controls_for(problem.spaces.action, config.people.controls, problem.fps)
            problem = problem.with_camera()
        from rondel_services.server import require_free_ports

        require_free_ports(config.service)
        if connected is None:
            from rondel_workers.local_pool import local_pool

            yield _Ready(config, problem, local_pool)
        else:
            from rondel_workers.ray_pool import ray_pool, require_room

            stack.enter_context(connected)
            require_room(config, problem)
            yield _Ready(config, problem, ray_pool)


def _carry_out(ready: _Ready, database: "Database", run_id: str, folder: RunFolder, quiet: bool) -> Result:
    from rondel.pictures import pictures_of
    from rondel.storage import copy_policies
    from rondel.view import View
    from rondel_db import reports
    from rondel_services.coordinator import Coordinator, owning
    from rondel_services.server import serving
    from rondel_services.service import Service
    from rondel_workers.assignment import Assignment

    view, by_people = View(quiet), ready.config.mode != "scripted"
    status = partial(reports.status, database, run_id)
    with (
        pictures_of({run_id: lambda: ready.problem}) as pictures,
        serving(service := Service(database, pictures), ready.config.service) as addresses,
        folder.announcing(addresses.http, addresses.grpc.address, addresses.grpc.token),
    ):
        notes = [f"Folder {folder}", f"{'Teach' if by_people else 'Watch'}  {folder.link()}"]
        if ready.problem.no_camera:
            notes.append(f"People will see values and no picture. {ready.problem.no_camera}")
        if ready.problem.no_foresight:
            source = "stretches that the expert drives"
            source += ", and noise breaks those, so only a chunk's first action will be used" * bool(ready.config.noise)
            notes.append(f"Chunks learn only from {source}. {ready.problem.no_foresight}")
        assignment = Assignment(run_id, addresses.grpc, ready.config, ready.problem, str(folder.path))
        try:
            with (
                view.following(status, *notes),
                owning(database, run_id),
                ready.make_pool(assignment) as pool,
            ):
                Coordinator(service, pool, run_id, partial(copy_policies, database, run_id, folder)).run()
        except BaseException:
            view.note(f"Every acknowledged label is stored. Continue with: rondel resume {folder}")
            raise
        # Still serving, so that whoever watches by the link has time to see the run finish.
        result = _wrap_up(status(), ready.config, folder, view)
        time.sleep(_LINGER_SECONDS if by_people else 0)
        return result


def _wrap_up(status: RunStatus, config: RunConfig, folder: RunFolder, view: "View") -> Result:
    from rondel.curve import save_curve

    if status.best_round is None:
        view.summary(status)
    else:
        save_curve(status, folder.curve)
        view.farewell(status, folder, config.policy.remembers)
    return Result(folder=folder.path, **dict(status))

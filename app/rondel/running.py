"""Starting and resuming runs. Heavy modules are imported late, so that they load while Ray starts."""

import os
import secrets
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rondel.arguments import Arguments, Source
from rondel.folder import Manifest, RunFolder
from rondel.preparing import Ready, prepared
from rondel_core import settings
from rondel_core.config import NONE, REMOTE, RunConfig
from rondel_core.errors import InputError
from rondel_core.outline import DEFAULT_FPS, Outline
from rondel_core.status import RunStatus

if TYPE_CHECKING:
    from rondel.reporting import OnRound
    from rondel.view import View
    from rondel_core.demonstrations import Demonstrations


class Result(RunStatus):
    """A finished run's status, and where its files are."""

    folder: Path


def run(
    task: str | os.PathLike[str] | None = None,
    *,
    env: Source | None = None,
    expert: Source | None = None,
    on_round: "OnRound | None" = None,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Run DAgger to its end.

    `task` is a built-in task's name or a TOML file. `options` are the settings of docs/configuration.md,
    such as `rounds=5`, `out="runs/first"` or `train={"steps": 1000}`. `on_round` gets each round once it
    has been evaluated. Raises `RondelError`.
    """
    arguments = Arguments.of({"env": env, "expert": expert, **options})
    values = settings.read_source(task) | arguments.values
    earlier = None
    if values.get("start_from"):
        from rondel.inheriting import Inheritance

        earlier = Inheritance.of(str(values["start_from"]))
    config = settings.build(earlier.under(values) if earlier else values)
    if config.out is not None:
        RunFolder(config.out).require_unused()
    with prepared(config, arguments) as ready, ExitStack() as stack:
        from rondel.conducting import Conductor
        from rondel.storage import own_database, recorded
        from rondel.view import View
        from rondel_db import queue, runs
        from rondel_db.database import Database
        from rondel_services.roster import Roster

        config, demos = ready.config, None
        if config.demos and config.env != REMOTE:
            demos = _read_demos(ready, stack)
            ready = ready if ready.problem else ready.with_outline(Outline(demos.spaces.to_json(), {}, DEFAULT_FPS))
        start = earlier.fitted_to(config, ready.problem) if earlier else None
        shared = stack.enter_context(closing(Database(config.db))) if config.db else None
        name = config.task or (
            Path(config.demos[0]).stem if config.env == NONE else Path(config.env.replace(".py:", "-")).name
        )
        folder = RunFolder.fresh(name) if config.out is None else RunFolder(config.out)
        folder.create()
        stack.enter_context(folder.owned())
        folder.require_unused()
        stack.callback(folder.discard_unused_database)
        database = shared or stack.enter_context(closing(Database(own_database(folder))))
        run_id, view = secrets.token_hex(6), View(quiet)
        conductor = Conductor(database, folder, Roster(run_id, config), view, stack, on_round)
        if ready.problem is None:
            ready = ready.with_outline(conductor.await_environment(ready))
            demos = _read_demos(ready, stack) if config.demos else None
        assert ready.problem
        seed = partial(queue.seed, database, run_id, demos.blocks()) if demos else None
        runs.create(database, run_id, folder.path.resolve().name, config, ready.problem.outline(), seed, start)
        if demos:
            view.note(f"Imported {demos.pairs:,} pairs in {demos.episodes:,} episodes: {'; '.join(demos.readings)}.")
        folder.write_manifest(Manifest(run_id=run_id, database=shared and recorded(shared.url)))
        return _wrap_up(conductor.carry_out(ready), config, folder, view)


def resume(
    folder: str | os.PathLike[str],
    *,
    env: Source | None = None,
    expert: Source | None = None,
    db: str | None = None,
    run: str | None = None,
    on_round: "OnRound | None" = None,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Continue a run from its last committed label. `options` may extend it, as `rounds=20` does.

    `env` and `expert` are needed only if their files have moved, or if the run was given objects that cannot be
    imported. With `db`, `run` is the id or name of a run that is to go on in a new folder.
    """
    from rondel.storage import adopt, copy_policies, opened
    from rondel.view import View
    from rondel_db import control, reports, runs

    home, view, arguments = RunFolder(folder), View(quiet), Arguments.of({"env": env, "expert": expert, **options})
    if run:
        adopt(home, db, run)
    with opened(home, db) as (database, run_id), home.owned():
        stored = runs.get(database, run_id)
        config = settings.revise(stored.config, arguments.values)
        status = reports.status(database, run_id)
        done = status.target_reached or len(status.rounds) >= config.max_rounds
        if config == stored.config and status.final and done and not control.owes_training(database, run_id):
            stopped_early = config.target_score and status.target_reached
            more = "a higher --target-score" if stopped_early else f"--rounds with more than {len(status.rounds)}"
            more = "its folder to a new run, as --demos" if config.expert == NONE else more
            view.note(f"This run has finished. To go on, give {more}.")
            copy_policies(database, run_id, home)
            return _wrap_up(status, config, home, view)
        arguments.require(config, "env", "expert")
        with prepared(config, arguments) as ready, ExitStack() as stack:
            from rondel.conducting import Conductor
            from rondel_services.roster import Roster

            if ready.problem is None:
                ready = ready.with_outline(stored.outline)
            elif changed := stored.outline.changes_in(ready.problem.outline()):
                raise InputError(f"The environment has changed since the run began: {changed}. Start a new run.")
            conductor = Conductor(database, home, Roster(run_id, ready.config), view, stack, on_round)
            return _wrap_up(conductor.carry_out(ready), config, home, view)


def _read_demos(ready: Ready, stack: ExitStack) -> "Demonstrations":
    from rondel.importing import read_demos

    return stack.enter_context(
        read_demos(ready.config, ready.arguments, ready.problem.spaces if ready.problem else None)
    )


def _wrap_up(status: RunStatus, config: RunConfig, folder: RunFolder, view: "View") -> Result:
    from rondel.curve import save_curve

    if status.best_round is None:
        view.summary(status)
    else:
        if config.env != NONE:
            save_curve(status, folder.curve)
        view.farewell(status, folder, config.policy.remembers)
    return Result(folder=folder.path, **dict(status))

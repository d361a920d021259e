"""The command line. Each command imports what it needs, so that `--help` and `status` start quickly."""

import atexit
import gc
import io
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import rondel
from rondel import cli_cluster, cli_export, cli_people
from rondel.cli_options import (
    Acting,
    Db,
    Env,
    Episodes,
    Expert,
    Folder,
    Json,
    Pairs,
    Ray,
    Round,
    Rounds,
    Seed,
    Target,
    Task,
    Where,
    Which,
    Workers,
    options_of,
)
from rondel.studies import STUDIES
from rondel_core.errors import InputError, NotFoundError, RondelError

app = typer.Typer(
    help="DAgger on Ray, gRPC and SQL. Start with: rondel run racetrack",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(cli_export.commands, name="export")
app.add_typer(cli_people.labelers, name="labelers")
app.add_typer(cli_people.retracting)
app.add_typer(cli_cluster.commands)


@app.command()
def run(
    task: Task = None,
    env: Env = None,
    expert: Expert = None,
    policy: Annotated[
        str | None, Option(metavar="KIND", help="mlp, mixture, energy, diffusion, or file.py:Module.")
    ] = None,
    demos: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Recordings for round 0: npz, CSV, Parquet, HDF5, Minari, LeRobot, or a run."),
    ] = None,
    rounds: Rounds = None,
    labels_per_round: Annotated[int | None, Option(help="Default: 1000, and fewer for people.")] = None,
    beta: Annotated[
        str | None,
        Option(help="The expert's share of steps after round 0: a number, first, linear or exponential."),
    ] = None,
    target_score: Target = None,
    workers: Workers = None,
    seed: Seed = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/NAME.")] = None,
    db: Db = None,
    ray_address: Ray = None,
    pairs: Pairs = None,
) -> None:
    """Train a policy with DAgger."""
    flags = {
        "env": env,
        "expert": expert,
        "policy": policy,
        "demos": demos,
        "rounds": rounds,
        "labels_per_round": labels_per_round,
        "beta": beta,
        "target_score": target_score,
        "workers": workers,
        "seed": seed,
        "out": out,
        "db": db,
        "ray_address": ray_address,
    }
    rondel.run(task, **options_of(pairs, flags))


@app.command()
def resume(
    folder: Where,
    rounds: Rounds = None,
    target_score: Target = None,
    workers: Workers = None,
    db: Db = None,
    ray_address: Ray = None,
    run: Annotated[str | None, Option(help="With --db: a run's id or name, to continue in the new folder DIR.")] = None,
    pairs: Pairs = None,
) -> None:
    """Continue a run that is paused or has stopped, or extend one that finished."""
    from rondel.folder import RunFolder
    from rondel.watching import is_link

    flags = {"rounds": rounds, "target_score": target_score, "workers": workers, "ray_address": ray_address}
    options = options_of(pairs, flags)
    if is_link(folder) and options:
        raise InputError(
            "Through a link, resume only ends a pause. To change a setting, stop the run and name its folder."
        )
    if is_link(folder) or (
        not (options or run) and rondel.status(RunFolder(folder).link() or folder, db=db).state == "paused"
    ):
        rondel.control(folder, "resume", run=run, db=db)
        print("The run goes on.")
    else:
        rondel.resume(folder, **options_of(pairs, {"db": db, "run": run} | options))


@app.command()
def pause(target: Where, run: Which = None, db: Db = None) -> None:
    """Hold a running run until `rondel resume`."""
    rondel.control(target, "pause", run=run, db=db)
    print("Paused.")


@app.command()
def close_round(target: Where, run: Which = None, db: Db = None) -> None:
    """Train on the labels that the round has so far."""
    print(f"Closing round {rondel.control(target, 'close_round', run=run, db=db).rounds[-1].index}.")


@app.command()
def stop(target: Where, run: Which = None, db: Db = None) -> None:
    """Train on the labels so far, then finish the run."""
    rondel.control(target, "stop", run=run, db=db)
    print("The run is finishing.")


@app.command()
def status(
    target: Where,
    as_json: Json = False,
    watch: Annotated[bool, Option("--watch", help="Follow the run until it stops.")] = False,
    run: Which = None,
    db: Db = None,
) -> None:
    """Show a run's state and its rounds."""
    from rondel.watching import changes, status_source

    with status_source(target, run, db) as read:
        if as_json:
            for found in changes(read) if watch else [read()]:
                print(found.model_dump_json(indent=None if watch else 2), flush=True)
            return
        from rondel.view import View

        if watch:
            View().watch(read)
        else:
            View().show(read())


@app.command()
def evaluate(
    folder: Folder,
    episodes: Episodes = None,
    env: Annotated[str | None, Option(help="Default: the run's.")] = None,
    round: Round = None,
    seed: Seed = None,
    video: Annotated[Path | None, Option(metavar="FILE", help="Film the first episode: .mp4, .webm or .gif.")] = None,
    as_json: Json = False,
    db: Db = None,
    pairs: Acting = None,
) -> None:
    """Measure a run's policy on seeds that the run never used."""
    from rondel.view import describe

    result = rondel.evaluate(
        folder,
        **options_of(pairs, {"episodes": episodes, "env": env, "video": video, "round": round, "seed": seed, "db": db}),
    )
    print(result.model_dump_json(indent=2) if as_json else describe(result).capitalize())


@app.command()
def check(
    task: Task = None,
    env: Env = None,
    expert: Expert = None,
    episodes: Episodes = None,
    seed: Seed = None,
    as_json: Json = False,
    pairs: Pairs = None,
) -> None:
    """See that an expert fits an environment, and how good it is."""
    from rondel.view import number, with_interval

    found = rondel.check(task, **options_of(pairs, {"env": env, "expert": expert, "episodes": episodes, "seed": seed}))
    text = (
        f"Observations  {found.observation_space}\nActions       {found.action_space}\n"
        f"Expert        {with_interval(found.expert_return, found.expert_return_high)} over {found.episodes} episodes\n"
        f"Random        {number(found.random_return)}"
    )
    print(found.model_dump_json(indent=2) if as_json else text)


@app.command(epilog="\b\nStudies:\n" + "\n".join(f"  {name:17}{about}" for name, about in STUDIES.items()))
def study(
    name: Annotated[str, Argument(metavar="NAME", help="See below.")],
    task: Annotated[str | None, Argument(metavar="[TASK | FILE.toml]", help="Default: the study's own tasks.")] = None,
    env: Env = None,
    expert: Expert = None,
    seeds: Annotated[int, Option(help="How many.")] = 3,
    size: Annotated[str, Option(metavar="quick|full", help="A quick study takes a few minutes.")] = "quick",
    jobs: Annotated[int | None, Option(help="Runs at a time. Default: one for each CPU.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's folder. Default: studies/NAME.")] = None,
    pairs: Pairs = None,
) -> None:
    """Compare methods over several seeds, in a table and a plot."""
    flags = {"env": env, "expert": expert, "seeds": seeds, "size": size.lower(), "jobs": jobs, "out": out}
    rondel.study(name, task, **options_of(pairs, flags))


def main() -> None:
    """Exits with 2 for bad input, 1 for any other failure, and 130 when interrupted."""
    # A scheduler's SIGTERM stops a run as cleanly as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # The libraries make a great many objects that stay. Searching them for garbage, as they load and at exit, is slow.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="rondel")
    except RondelError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | NotFoundError) else 1)

"""Carrying out a study: its trials in parallel, and its files as the results come in."""

import os
from collections.abc import Container, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

from joblib import Parallel, delayed, parallel_config

from rondel.arguments import Arguments, Source
from rondel.folder import RunFolder
from rondel.studies import STUDIES
from rondel.studies.design import Point, Size, Study
from rondel.studies.plot import save_plot
from rondel.studies.tables import Findings, rows_of, save_tables, terminal_tables
from rondel.studies.trial import Trial
from rondel.view import View, short
from rondel_core import settings
from rondel_core.config import usable_cpus
from rondel_core.errors import InputError, suggestion
from rondel_core.fleet import private_randomness
from rondel_core.problem import Problem
from rondel_workers.local_pool import torch_threads

MAX_SEEDS = 1000

_SOURCES = ("task", "env", "expert")


def study(
    name: str,
    task: str | os.PathLike[str] | None = None,
    *,
    env: Source | None = None,
    expert: Source | None = None,
    seeds: int = 3,
    size: Size = "quick",
    jobs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Findings:
    """Run one of `STUDIES` on its own tasks or, except for `horizon` and `compounding`, on yours.

    `options` are settings for every run, and `seed` is the first of the seeds. One that the study itself
    varies, such as `beta`, leaves out the arms that have another value. `jobs` runs go on at once.
    """
    design = _design(name := name.lower().replace("_", "-"))
    if size not in ("quick", "full") or not 1 <= seeds <= MAX_SEEDS or (jobs is not None and jobs < 1):
        raise InputError(f"A study's size is quick or full, and it takes 1 to {MAX_SEEDS:,} seeds and 1 or more jobs.")
    flags = Arguments.of({"env": env, "expert": expert, **options})
    # A run's own file will do: its folder is left alone, and the arms override it.
    source = settings.read_source(task) | {"out": None}
    with private_randomness():
        planned = list(_plan(name, design, size, seeds, replace(flags, values=source | flags.values), flags.values))
    folder = _folder(name, out)
    trials = [replace(trial, runs=folder.path / "runs") for trial in planned]

    view, workers = View(quiet), min(jobs or usable_cpus(), len(trials))
    view.note(f"Study {name}: {len(trials)} runs, {workers} at a time", "bold")
    view.note(f"Folder {folder}")
    found: dict[tuple[str, int], list[Point]] = {}
    with parallel_config("loky", inner_max_num_threads=1):
        results = Parallel(workers, return_as="generator")(delayed(_carry_out)(name, trial) for trial in trials)
        for count, (trial, points) in enumerate(zip(trials, results, strict=True), 1):
            found.setdefault((trial.task, trial.config.seed), []).extend(points)
            rows, complete = rows_of(design, found), count == len(trials)
            save_tables(findings := Findings(study=name, size=size, complete=complete, rows=rows, folder=folder.path))
            view.note(f"{count:>{len(str(len(trials)))}}/{len(trials)}  {trial.name}")
    save_plot(design, findings)
    view.tables(terminal_tables(findings.rows))
    view.note(f"\nIn brackets: a 95% interval over the seeds. {folder} has results.csv, results.json and plot.png.")
    return findings


def _design(name: str) -> Study:
    if name not in STUDIES:
        hint = suggestion(name, STUDIES)
        raise InputError(f"There is no study '{name}'.{hint} The studies are {', '.join(STUDIES)}.")
    design: Study = import_module(f"rondel.studies.{name.replace('-', '_')}").STUDY
    return design


def _plan(
    name: str, design: Study, size: Size, seeds: int, given: Arguments, binding: Container[str]
) -> Iterator[Trial]:
    """Whatever can be checked without a run is checked here."""
    for task, values in _tasks(name, design, size, given).items():
        # Each run keeps to one process, and the runs share the cores.
        values = {"workers": 0} | values | given.values
        config = settings.build(values)
        if config.demos:
            raise InputError("A study compares methods at equal labels, so it takes no demos.")
        if config.mode != "scripted":
            raise InputError("A study makes many runs by itself, so it needs a scripted expert.")
        arms = design.arms(Problem.inspect(config, **given.callables).tried_out(config).spaces)
        fixed = {key: value for key, value in settings.flatten(config.model_dump()).items() if key in binding}
        if not (chosen := [arm for arm in arms if all(fixed.get(k, v) == v for k, v in arm.settings.items())]):
            varied = sorted({key for arm in arms for key in arm.settings} & fixed.keys())
            raise InputError(f"The study {name} varies {', '.join(varied)}, and has no arm with your value on {task}.")
        for arm in chosen:
            for seed in range(config.seed, config.seed + seeds):
                settings.build(own := values | arm.settings | {"seed": seed})
                yield Trial(task, arm, size, replace(given, values=own))


def _tasks(name: str, design: Study, size: Size, given: Arguments) -> dict[str, settings.Settings]:
    own = dict(design.tasks(size))
    for key, value in given.values.items():
        # A setting that tells the tasks apart picks among them, or they would all be one under several names.
        if key.startswith("env_kwargs.") and all(key in one for one in own.values()):
            own = {task: one for task, one in own.items() if one[key] == value} or own
    if not (sources := [key for key in _SOURCES if key in given.values]):
        return own
    named = str(given.values[sources[0]])
    if sources == ["task"] and (same := {task: one for task, one in own.items() if one["task"] == named.lower()}):
        return same
    if design.budget is None:
        raise InputError(f"The study {name} runs only on {next(iter(own.values()))['task']}.")
    return {short(named).removeprefix(settings.IN_MEMORY): design.budget(size)}


def _folder(name: str, out: str | os.PathLike[str] | None) -> RunFolder:
    if out is None:
        return RunFolder.fresh(name, "studies")
    folder = RunFolder(out)
    if not folder.create() and any(folder.path.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another --out.")
    return folder


def _carry_out(name: str, trial: Trial) -> list[Point]:
    with private_randomness(), torch_threads(1):
        return list(_design(name).observe(trial))

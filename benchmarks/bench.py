"""What one benchmark command was asked for, and the runs that its suites share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.runs import Run, run_rondel
from benchmarks.tasks import Task


@dataclass(frozen=True)
class Bench:
    tasks: Sequence[Task]
    seeds: Sequence[int]
    peers: Sequence[str]
    cap_seconds: float
    scratch: Path
    _default_runs: dict[tuple[Task, int], Run] = field(default_factory=dict)

    def cases(self, names: Sequence[str]) -> list[tuple[Task, int]]:
        """Each seed of each task that is both among `names` and asked for."""
        return [(task, seed) for task in self.tasks if task.name in names for seed in self.seeds]

    def default_run(self, task: Task, seed: int) -> Run:
        if (task, seed) not in self._default_runs:
            self._default_runs[task, seed] = run_rondel(task, seed, self.scratch)
        return self._default_runs[task, seed]

"""Run statuses in Prometheus's text format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rondel_core.status import RunStatus, Seconds, State

_RUN_GAUGES: dict[str, tuple[str, Callable[[RunStatus], float | None]]] = {
    "labels": ("Labels committed to the database, less the retracted ones.", lambda run: run.labels),
    "queries_waiting": ("States that wait for a label.", lambda run: run.waiting),
    "workers": ("Rollout workers that are present.", lambda run: run.workers),
    "awaiting": ("1 if it lacks a worker or a remote expert to go on.", lambda run: bool(run.awaiting)),
    "human_seconds": ("People's time so far, added up.", lambda run: run.human_seconds),
    "phase_progress": ("Progress of the current phase, from 0 to 1.", lambda run: run.progress),
    "expert_return": ("The expert's mean return.", lambda run: run.expert_return),
    "random_return": ("The mean return of random actions.", lambda run: run.random_return),
    "best_round": ("The round with the best evaluation.", lambda run: run.best_round),
    "final_score": ("The best round's score on fresh seeds.", lambda run: run.final.score if run.final else None),
}
# Only the latest round is exported, since a series for every round would grow without bound.
_ROUND_GAUGES = {
    "index": "index",
    "beta": "β",
    "labels": "new labels",
    "loss": "training loss",
    "return_mean": "mean return",
    "return_low": "lower end of the return's 95% interval",
    "return_high": "upper end of the return's 95% interval",
    "score": "score",
    "novel_fraction": "share of states unlike round 0's",
    "return_on_effort": "return on human effort",
}


def exposition(runs: Sequence[RunStatus]) -> bytes:
    return generate_latest(_Runs(runs))


@dataclass(frozen=True)
class _Runs(Collector):
    runs: Sequence[RunStatus]

    def collect(self) -> Iterator[Metric]:
        state = GaugeMetricFamily(
            "rondel_state", "1 for the state that the run is in.", labels=["run", "name", "state"]
        )
        seconds = CounterMetricFamily(
            "rondel_phase_seconds", "Time in each phase of all rounds.", labels=["run", "phase"]
        )
        faults = CounterMetricFamily("rondel_faults", "Faults that the run has survived.", labels=["run"])
        for run in self.runs:
            faults.add_metric([run.id], run.faults)
            for option in State:
                state.add_metric([run.id, run.name, option], run.state == option)
            for phase in Seconds.model_fields:
                seconds.add_metric([run.id, phase], sum(getattr(done.seconds, phase) for done in run.rounds))
        yield from (state, seconds, faults)
        for name, (text, value_of) in _RUN_GAUGES.items():
            yield _gauge(f"rondel_{name}", text, {run.id: value_of(run) for run in self.runs})
        latest = {run.id: done for run in self.runs for done in run.rounds if done.episodes}
        for name, text in _ROUND_GAUGES.items():
            values = {run_id: getattr(done, name) for run_id, done in latest.items()}
            yield _gauge(f"rondel_round_{name}", f"Of the latest evaluated round: the {text}.", values)


def _gauge(name: str, text: str, values: dict[str, float | None]) -> Metric:
    gauge = GaugeMetricFamily(name, text, labels=["run"])
    for run_id, value in values.items():
        if value is not None:
            gauge.add_metric([run_id], value)
    return gauge

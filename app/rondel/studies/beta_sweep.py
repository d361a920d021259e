"""How widely the labeled states spread, and the score at the end, by the expert's share of the steps."""

from collections.abc import Iterator

from rondel.studies.design import Arm, Measure, Point, Size, Study
from rondel.studies.trial import Trial
from rondel_core.settings import Settings

SPREAD = Measure("spread of states, against round 0's", "β")
NOVEL = Measure("share of states unlike round 0's", "β")
SCORE = Measure("final score", "β")
RETURN = Measure("final return", "β", plotted=False)

_EPISODES = {"quick": 30, "full": 100}
_SERIES = "DAgger"


def _budget(size: Size) -> Settings:
    return {"labels_per_round": 500, "rounds": 5 if size == "quick" else 15, "evaluation.episodes": 1}


def _observe(trial: Trial) -> Iterator[Point]:
    beta, rounds = trial.arm.settings["beta"], len(trial.result.rounds)
    later = trial.some_samples(range(min(1, rounds - 1), rounds))
    yield Point(SPREAD.name, _SERIES, beta, trial.novelty.spread(later))
    yield Point(NOVEL.name, _SERIES, beta, trial.novelty.is_novel(later).mean())
    with trial.arena(_EPISODES[trial.size]) as arena:
        returns = arena.returns(arena.pilot(trial.policy()).act)
        yield Point(SCORE.name, _SERIES, beta, arena.scored(returns).mean())
        yield Point(RETURN.name, _SERIES, beta, sum(returns) / len(returns))


STUDY = Study(
    tasks=lambda size: {name: {"task": name} | _budget(size) for name in ("lander", "racetrack")},
    budget=_budget,
    arms=lambda spaces: [Arm(f"beta {beta}", {"beta": beta}) for beta in (0, 0.25, 0.5, 0.75, 1)],
    observe=_observe,
    measures=[SPREAD, NOVEL, SCORE, RETURN],
)

"""The terminal's rows, for runs in which only some rounds are evaluated."""

from rondel.view import View
from rondel_core.status import Phase, RoundStatus, RunStatus, State


def status_of(*scores, state=State.RUNNING, phase=Phase.TRAIN):
    """Trained rounds with these scores, and one more that has only been collected."""
    rounds = [
        RoundStatus(index=index, beta=0, labels=1, total_labels=index + 1, loss=1, score=score, episodes=bool(score))
        for index, score in enumerate(scores)
    ]
    rounds.append(RoundStatus(index=len(scores), beta=0, labels=1, total_labels=len(scores) + 1))
    names = dict.fromkeys(("id", "name", "env", "expert"), "x")
    counts = dict.fromkeys(("labels", "waiting", "labels_per_round", "max_rounds", "random_return"), 0)
    return RunStatus(**names, **counts, state=state, phase=phase, rounds=rounds)


def scores_in(text):
    return [(cells[0], cells[6]) for cells in map(str.split, text.splitlines()) if cells and cells[0].isdigit()]


def test_each_trained_round_is_shown_once_and_with_a_score_that_comes_late(capsys):
    statuses = [
        status_of(None, None),
        status_of(None, 0.5, None),
        status_of(None, 0.5, None, 0.75, None, state=State.INTERRUPTED),
    ]
    View().watch(iter([statuses[0], *statuses]).__next__)
    assert scores_in(capsys.readouterr().out) == [("0", "-"), ("1", "0.500"), ("2", "-"), ("3", "0.750"), ("4", "-")]


def test_the_round_at_work_is_not_one_that_went_without_an_evaluation(capsys):
    for phase in (Phase.TRAIN, Phase.EVALUATE):
        View().show(status_of(None, 0.5, None, None, phase=phase))
    shown = capsys.readouterr().out
    assert shown.index("training round 4") < shown.index("evaluating round 3")

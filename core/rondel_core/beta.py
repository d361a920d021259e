"""β, the expert's share of the steps in a round, as a pure function of the round."""

FORMS = "a number from 0 to 1, 'first', 'linear[:ROUNDS]' or 'exponential[:FACTOR]'"
_LINEAR_ROUNDS = 10
_EXPONENTIAL_FACTOR = 0.5


def parse_beta(value: object) -> float | str:
    """The stored form of a β setting. Raises `ValueError` for anything that is not one of `FORMS`."""
    text = str(value).strip().lower()
    try:
        setting = text if text[:1].isalpha() else float(text)
        share = beta_at(setting, 1)
    except (ValueError, ZeroDivisionError):
        share = -1.0
    if not 0 <= share <= 1:
        raise ValueError(f"must be {FORMS}")
    return setting


def beta_at(setting: float | str, round_index: int) -> float:
    """The expert always drives round 0, since there is no learner yet."""
    if round_index == 0:
        return 1.0
    if not isinstance(setting, str):
        return setting
    match setting.partition(":"):
        case ("first", "", _):
            return 0.0
        case ("linear", _, rounds):
            return max(0.0, 1 - round_index / int(rounds or _LINEAR_ROUNDS))
        case ("exponential", _, factor):
            return float(factor or _EXPONENTIAL_FACTOR) ** round_index
    raise ValueError(setting)

"""Loading a trained policy. Nothing here may import Ray, gRPC or SQLAlchemy."""

import os
from typing import Any

from rondel.folder import RunFolder
from rondel_core import settings
from rondel_core.errors import InputError, NotFoundError
from rondel_core.policies import checkpoint
from rondel_core.policies.player import Player


def load_policy(
    path: str | os.PathLike[str], round: int | None = None, *, trust_code: bool = False, **acting: Any
) -> Player:
    """The best policy in a run's folder, or that of one round. `path` may also be a policy's own file.

    A policy with modules of the user's own imports them. A run's folder is trusted with that, as it is with its
    environment and expert. A single file is not, unless `trust_code` says so.
    `acting` may change `execute`, `blend`, `sampler`, `samples` and `iterations`.
    """
    folder = RunFolder(path)
    if folder.path.is_file() and round is None:
        file = folder.path
    else:
        file = folder.best_policy if round is None else folder.checkpoint(round)
    try:
        data = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        folder.manifest()
        raise NotFoundError(f"{folder} has no policy{'' if round is None else f' of round {round}'} yet.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    trusted = None if trust_code or file != folder.path else ()
    if not acting:
        return Player(checkpoint.loads_to_act(data, str(file), trusted))
    return Player(checkpoint.loads(data, str(file), trusted, lambda trained: settings.acting(trained, acting)))

"""Rondel: DAgger on Ray, gRPC and SQL.

    result = rondel.run(env="CartPole-v1", expert=lambda obs: int(obs[2] + obs[3] > 0))
    action, _ = rondel.load_policy(result.folder).predict(observation)

Names load on first use, so that using a policy imports neither Ray nor gRPC nor SQLAlchemy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rondel_core.errors import RondelError
from rondel_core.experts import batched, planner

if TYPE_CHECKING:
    from rondel.exporting import export_data
    from rondel.handing_over import export_policy
    from rondel.joining import label, work
    from rondel.loading import load_policy
    from rondel.measuring import check, evaluate
    from rondel.running import resume, run
    from rondel.steering import control
    from rondel.studies.conducting import study
    from rondel.watching import status

__all__ = [
    "RondelError",
    "batched",
    "check",
    "control",
    "evaluate",
    "export_data",
    "export_policy",
    "label",
    "load_policy",
    "planner",
    "resume",
    "run",
    "status",
    "study",
    "work",
]

_MODULES = {
    "check": "measuring",
    "control": "steering",
    "evaluate": "measuring",
    "export_data": "exporting",
    "export_policy": "handing_over",
    "label": "joining",
    "load_policy": "loading",
    "resume": "running",
    "run": "running",
    "status": "watching",
    "study": "studies.conducting",
    "work": "joining",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rondel' has no attribute '{name}'")
    return getattr(import_module(f"rondel.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

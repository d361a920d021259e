"""What every worker is told about its run."""

from dataclasses import dataclass

from rondel_core.config import RunConfig
from rondel_core.problem import Problem
from rondel_proto.client import Endpoint


@dataclass(frozen=True)
class Assignment:
    run_id: str
    endpoint: Endpoint
    config: RunConfig
    problem: Problem
    scratch: str | None = None
    """A folder on disk for what the trainer cannot keep in memory. The system's own may be in memory."""

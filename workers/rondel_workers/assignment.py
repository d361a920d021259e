"""What every worker is told about its run."""

from dataclasses import dataclass

from rondel_core.config import RunConfig
from rondel_core.problem import Problem
from rondel_proto.client import Client, Endpoint

_WORKERS_PER_REPLICA = 16


@dataclass(frozen=True)
class Assignment:
    run_id: str
    endpoint: Endpoint
    """The run's own service."""
    config: RunConfig
    problem: Problem
    scratch: str | None = None
    """A folder on disk for what the trainer cannot keep in memory. The system's own may be in memory."""
    most_envs: int | None = None
    """How many environments may exist at once. A robot is one."""

    def client(self, slot: int = 0) -> Client:
        """Many workers spread over the replicas. A few keep to the run's own, which needs no polling."""
        client = Client(self.endpoint, patience=self.config.cluster.patience_seconds)
        if slot >= _WORKERS_PER_REPLICA and self.config.mode == "scripted":
            client.find_replicas(self.run_id)
            client.move(slot // _WORKERS_PER_REPLICA)
        return client

"""Every check that can be made before anything of a run is stored, and the Ray that it will use.

Heavy modules are imported late, so that they load while Ray starts.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rondel.arguments import Arguments
from rondel_core.config import NONE, REMOTE, RunConfig
from rondel_core.errors import InputError, require_extra
from rondel_core.outline import Outline
from rondel_core.sections import PolicyConfig, ServiceConfig
from rondel_workers.cluster_ray import cluster_ray
from rondel_workers.embedded_ray import embedded_ray

if TYPE_CHECKING:
    from rondel_core.problem import Problem


@dataclass(frozen=True)
class Ready:
    config: RunConfig
    arguments: Arguments
    service: ServiceConfig
    """With the host that workers on other nodes need."""
    problem: "Problem | None"
    """None until a worker brings a remote environment, or the recordings show their spaces."""
    files: list[Path]
    """To send to the other nodes."""

    def with_outline(self, outline: Outline) -> "Ready":
        from rondel_core.problem import Problem

        problem = Problem.elsewhere(self.config, outline, self.arguments.callables.get("expert"))
        return Ready(self.config, self.arguments, self.service, problem, _checked(self.config, problem))


@contextmanager
def prepared(config: RunConfig, arguments: Arguments) -> Iterator[Ready]:
    with ExitStack() as stack:
        connected = stack.enter_context(embedded_ray()) if config.workers and not config.ray_address else None
        from rondel_core.fleet import private_randomness
        from rondel_core.problem import Problem

        stack.enter_context(private_randomness())
        problem = (
            None if config.env in (REMOTE, NONE) else Problem.inspect(config, **arguments.callables).tried_out(config)
        )
        if problem and problem.steps_are_cheap:
            config = config.exploring()
        if problem and problem.vector:
            config = config.for_vector(problem.vector)
        if problem and config.mode != "scripted":
            problem = problem.with_camera()
        from rondel_services.server import is_exposed, require_servable

        if connected:
            stack.enter_context(connected)
        service = config.service
        if config.ray_address:
            node = service.model_copy(update={"host": stack.enter_context(cluster_ray(config.ray_address))})
            if service.host and is_exposed(node) and not is_exposed(service):
                raise InputError(f"Workers on other nodes cannot reach service.host={service.host}. Leave it out.")
            service = service if service.host else node
        require_servable(service)
        yield Ready(config, arguments, service, problem, _checked(config, problem) if problem else [])


def _checked(config: RunConfig, problem: "Problem") -> list[Path]:
    """Returns the files that other nodes need."""
    if config.policy != PolicyConfig():
        # The default fits any spaces, and is not worth importing torch into this process for.
        from rondel_core.training.fit import try_out

        try_out(problem.spaces, config.policy)
    if config.mode != "scripted":
        from rondel_core.controls import controls_for

        controls_for(problem.spaces.action, config.people.controls, problem.fps)
    if config.tensorboard:
        require_extra("tensorboard", "tensorboard=true", "tensorboardX")
    if not config.workers:
        return []
    from rondel_workers.luggage import files_for
    from rondel_workers.ray_pool import require_room

    require_room(config, problem)
    return files_for(config) if config.ray_address else []

"""A policy as an ONNX model that takes raw observations and gives actions inside the action space."""

import json
import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from gymnasium.spaces import Box
from onnx import helper
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from rondel_core.columns import Array, Columns, take
from rondel_core.errors import blaming
from rondel_core.experts.onnx import open_session
from rondel_core.policies.base import Policy, tensors

_ACTIONS = "actions"


class _OneRow(nn.Module):
    """With no batch axis, and none for a history or a chunk of one."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy.eval().requires_grad_(False)

    def forward(self, *seen: Tensor) -> Tensor:
        policy, space = self.policy, self.policy.spaces.action
        windows = (one[None] if policy.config.history > 1 else one[None, None] for one in seen)
        chunk = policy.forward(dict(zip(policy.spaces.leaves, windows, strict=True)))[0, : policy.reach]
        if isinstance(space, Box):
            low, high = (torch.tensor(bound.astype(np.float32)) for bound in (space.low, space.high))
            chunk = (chunk if space.low.dtype.kind == "f" else chunk.round()).clamp(low, high)
        return chunk if policy.config.horizon > 1 else chunk[0]


def to_onnx(policy: Policy, example: Columns) -> tuple[bytes, Callable[[Columns], Array]]:
    """The model, and a function from histories to chunks that runs it.

    One row is traced, since samplers take gradients and loop, and the model then scans a batch row by row.
    """
    config, one_row = policy.config, _OneRow(policy)

    def inputs(windows: Columns) -> dict[str, Tensor]:
        seen = tensors(policy.spaces.observations_in(windows))
        return {name: values if config.history > 1 else values[:, 0] for name, values in seen.items()}

    first = {name: values[0] for name, values in inputs(take(example, slice(1))).items()}
    for chatty in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with blaming(f"Exporting the policy {config.kind}"), warnings.catch_warnings(action="ignore"):
        # A first call draws the sampler's fixed numbers, which the trace then takes as constants.
        one_row(*first.values())
        simpler: Any = torch.export.default_decompositions().materialize()
        traced = make_fx(one_row, simpler)(*first.values())
        program = torch.onnx.export(traced, (*first.values(),), dynamo=True, verbose=False)
    assert program
    model = _scanning(program.model_proto, list(first))
    acting = {"history": config.history, "horizon": policy.reach, "execute": min(config.stride, policy.reach)}
    helper.set_model_props(
        model, {"rondel": json.dumps(acting | {"blend": config.blend, "spaces": policy.spaces.to_json()})}
    )
    session = open_session(data := model.SerializeToString())

    def run(windows: Columns) -> Array:
        actions: Array = session.run(None, {name: values.numpy() for name, values in inputs(windows).items()})[0]
        return actions if config.horizon > 1 else actions[:, None]

    return data, run


def _scanning(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    def batched(name: str, row: Any) -> onnx.ValueInfoProto:
        kind = row.type.tensor_type
        return helper.make_tensor_value_info(
            name, kind.elem_type, ["batch", *(one.dim_value for one in kind.shape.dim)]
        )

    body = model.graph
    for node in body.node:
        # The exporter notes each node's source, with the paths of this machine.
        del node.metadata_props[:]
    scan = helper.make_node("Scan", names, [_ACTIONS], body=body, num_scan_inputs=len(names))
    given = [batched(name, row) for name, row in zip(names, body.input, strict=True)]
    model.graph.CopyFrom(helper.make_graph([scan], "policy", given, [batched(_ACTIONS, body.output[0])]))
    return model

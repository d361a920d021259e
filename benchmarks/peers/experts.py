"""Experts as ONNX files, which both peers run with next to no overhead."""

import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from benchmarks.commands import BenchmarkError
from benchmarks.peers.race import load_onnx
from benchmarks.tasks import Task

SAC_LAYERS = (("actor.latent_pi.0", "Relu"), ("actor.latent_pi.2", "Relu"), ("actor.mu", "Tanh"))


@cache
def as_onnx(task: Task, folder: Path) -> Path:
    """A file that is checked, over one episode, to act as the expert that Rondel loads."""
    path = Path(task.expert)
    if path.suffix != ".onnx":
        path = folder / f"{task.name}.onnx"
        onnx.save(_sac_actor(Path(task.expert)), path)
    observations, actions = task.expert_episode(seed=0)
    if not np.allclose(load_onnx(str(path))(observations), actions, atol=1e-4):
        raise BenchmarkError(f"The peers' copy of {task.expert} does not act as the original does.")
    return path


def _sac_actor(checkpoint: Path) -> onnx.ModelProto:
    with zipfile.ZipFile(checkpoint) as archive, archive.open("policy.pth") as file:
        state = torch.load(file, map_location="cpu", weights_only=True)
    nodes, weights, value = [], [], "observations"
    for layer, activation in SAC_LAYERS:
        names = [f"{layer}.weight", f"{layer}.bias"]
        weights += [numpy_helper.from_array(state[name].numpy(), name) for name in names]
        nodes.append(helper.make_node("Gemm", [value, *names], [f"{layer}.sum"], transB=1))
        nodes.append(helper.make_node(activation, [f"{layer}.sum"], [layer]))
        value = layer
    given, returned = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])
        for name, width in (("observations", weights[0].dims[1]), (value, weights[-1].dims[0]))
    )
    graph = helper.make_graph(nodes, "actor", [given], [returned], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from rondel_core.errors import InputError, UserCodeError
from rondel_core.experts.loading import load_expert
from rondel_core.spaces import Spaces

onnx = pytest.importorskip("onnx")

VECTOR = Box(-9, 9, (3,), np.float64)
POINTS = np.array([[0, 1, 2], [5, 4, 3], [6, 8, 7], [1, 0, 0]], np.float64)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    # Importing onnxruntime here would start it before Rondel has switched its telemetry off.
    if not find_spec("onnxruntime"):
        pytest.skip("needs onnxruntime")
    return tmp_path / "model.Onnx"


def save(path: Path, graph: str) -> str:
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {graph}'), path)
    return str(path)


def labels(source: str, action: Any = VECTOR, points: Any = POINTS) -> Any:
    expert = load_expert(source, Spaces(VECTOR, action), None)
    return expert.act({"observations": points}, np.arange(len(points)))


@pytest.mark.parametrize("kind", ["float[N,3]", "float[1,3]", "float[3]", "double[?,3]", "float16[N,3]"])
def test_batch_axes_and_dtypes(path: Path, kind: str) -> None:
    source = save(path, f"({kind} x) => ({kind} y) {{ y = Neg(x) }}")
    np.testing.assert_array_equal(labels(source), -POINTS, strict=True)


def test_a_model_that_reshapes_to_one_row_inside(path: Path) -> None:
    graph = "(float[N,3] x) => (float[1,3] y) <int64[2] to = {1, 3}> { y = Reshape(x, to) }"
    np.testing.assert_array_equal(labels(save(path, graph)), POINTS)


def test_the_output_named_action_is_preferred(path: Path) -> None:
    graph = "(float[N,3] x) => (float[N,3] value, float[N,3] action) { value = Abs(x) action = Neg(x) }"
    np.testing.assert_array_equal(labels(save(path, graph)), -POINTS)


def test_a_discrete_action_or_scores(path: Path) -> None:
    source = save(path, "(float[N,3] x) => (int64[N,1] y) { y = ArgMax<axis=1>(x) }")
    assert labels(source, Discrete(3)).tolist() == [2, 0, 1, 0]
    source = save(path, "(float[N,3] x) => (float[N,3] y) { y = Identity(x) }")
    assert labels(source, Discrete(3, start=-1)).tolist() == [1, -1, 0, -1]
    with pytest.raises(UserCodeError, match=r"At step 2, the expert 'model\.Onnx' gave nan"):
        labels(source, Discrete(3), np.where(POINTS == 8, np.nan, POINTS))


def test_dict_observations_go_by_input_name(path: Path) -> None:
    spaces = Spaces(Dict(goal=VECTOR, mode=Discrete(3), unused=VECTOR), VECTOR)
    source = save(path, "(float[N,1] mode, float[N,3] goal) => (float[N,3] y) { y = Sub(goal, mode) }")
    mode = np.array([0, 1, 2, 1])
    columns = spaces.empty_observations(4) | {"observations/goal": POINTS, "observations/mode": mode}
    actions = load_expert(source, spaces, None).act(columns, np.arange(4))
    np.testing.assert_array_equal(actions, POINTS - mode[:, None])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[N,4] x) => (float[N,4] y) { y = Neg(x) }", r"shape \('N', 4\).* shape \(3,\)"),
        ("(float[8,3] x) => (float[8,3] y) { y = Neg(x) }", "variable size or of size 1"),
        ("(float[N,3] x) => (float[N,6] y) { y = Concat<axis=1>(x, x) }", r"\(1, 6\).* shape \(3,\)"),
        ("(float[N,3] x, float[N,3] h) => (float[N,3] y) { y = Add(x, h) }", "has the inputs x, h"),
    ],
)
def test_a_model_that_does_not_fit(path: Path, graph: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        labels(save(path, graph))


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1"])
def test_a_file_that_is_not_onnx(path: Path, content: bytes, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    path.write_bytes(content)
    with pytest.raises(InputError, match="is not an ONNX model"):
        labels(str(path))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

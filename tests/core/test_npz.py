import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rondel_core.errors import InputError
from rondel_core.formats.npz import write_npz


def block(numbers):
    numbers = np.array(numbers)
    image = np.broadcast_to(numbers[:, None, None], (len(numbers), 2, 3)).astype(np.uint8)
    return {"episode": numbers // 10, "step": numbers % 10, "observations/image": image}


@given(st.permutations(range(30)), st.integers(1, 30))
def test_rows_come_out_in_episode_order_however_they_were_cut(tmp_path_factory, numbers, size):
    path = tmp_path_factory.mktemp("npz") / "data.npz"
    assert write_npz(path, (block(numbers[start : start + size]) for start in range(0, 30, size))) == 30
    with np.load(path) as saved:
        assert {name: saved[name].tolist() for name in saved} == {n: c.tolist() for n, c in block(range(30)).items()}
        assert saved["observations/image"].dtype == np.uint8


def test_an_interrupted_write_leaves_the_previous_file(tmp_path):
    def interrupted():
        yield block([4, 5])
        raise KeyboardInterrupt

    write_npz(tmp_path / "data.npz", [block([1])])
    with pytest.raises(KeyboardInterrupt):
        write_npz(tmp_path / "data.npz", interrupted())
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
    assert np.load(tmp_path / "data.npz")["step"].tolist() == [1]


def test_nothing_to_write_is_an_error_and_no_file(tmp_path):
    with pytest.raises(InputError, match="no labels"):
        write_npz(tmp_path / "data.npz", [])
    assert not list(tmp_path.iterdir())

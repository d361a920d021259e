import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rondel_core.errors import InputError
from rondel_core.files import new_folder
from rondel_core.formats.npz import write_npz
from rondel_core.formats.ordering import by_episode, in_order


def block(numbers):
    numbers = np.array(numbers)
    image = np.broadcast_to(numbers[:, None, None], (len(numbers), 2, 3)).astype(np.uint8)
    return {"episode": numbers // 10, "step": numbers % 10, "observations/image": image}


@given(st.permutations([0, 1, 2] * 10), st.integers(1, 30))
def test_rows_come_out_in_episode_order_however_episodes_were_interleaved_and_cut(tmp_path_factory, turns, size):
    numbers = [10 * episode + turns[:index].count(episode) for index, episode in enumerate(turns)]
    path = tmp_path_factory.mktemp("npz") / "data.npz"
    pieces = list(in_order((block(numbers[start : start + size]) for start in range(0, 30, size)), path.parent))
    write_npz(path, pieces)
    with np.load(path) as saved:
        assert {name: saved[name].tolist() for name in saved} == {n: c.tolist() for n, c in block(range(30)).items()}
        assert saved["observations/image"].dtype == np.uint8
    cut = (block(range(start, min(start + size, 30))) for start in range(0, 30, size))
    assert [episode["step"].tolist() for episode in by_episode(cut)] == [list(range(10))] * 3


def test_an_interrupted_write_leaves_what_was_there(tmp_path):
    def interrupted():
        yield block([4, 5])
        raise KeyboardInterrupt

    write_npz(tmp_path / "data.npz", [block([1])])
    with pytest.raises(KeyboardInterrupt):
        write_npz(tmp_path / "data.npz", interrupted())
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "dataset") as partial:
        write_npz(partial / "data.npz", interrupted())
    with pytest.raises(InputError, match="exists already"), new_folder(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
    assert np.load(tmp_path / "data.npz")["step"].tolist() == [1]

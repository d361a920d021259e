"""Every reader, on recordings in which the action is a tenth of the observation's first value."""

import json
import pickle
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from hypothesis import given
from hypothesis import strategies as st

from rondel_core import demonstrations
from rondel_core.columns import concatenate
from rondel_core.errors import InputError
from rondel_core.formats import recording
from rondel_core.formats.arrow import write_parquet
from rondel_core.sections import RecordingConfig
from rondel_core.spaces import Spaces
from tests.app.harness import in_tmp_path  # noqa: F401

SPACES = Spaces(Box(-np.inf, np.inf, (2,)), Box(-1, 1, (1,)))
PICTURES = Spaces(Dict(top=Box(0, 255, (32, 48, 3), np.uint8), state=SPACES.observation), SPACES.action)
CLEAN = "episode,obs_0,obs_1,action\n0,1.5,-2,0.15\n0,2.5,1e-3,0.25\n1,3.5,4,0.35\n"


def imported(source, spaces=SPACES, **config):
    with demonstrations.read({"it": (source, RecordingConfig(**config))}, spaces) as found:
        blocks = list(found.blocks())
    return concatenate([block.steps | {"actions": block.live[0].actions} for block in blocks])


def episode(count, first=0, extra=0):
    values = np.arange(first, first + count + extra, dtype=np.float32) / 100
    return {"obs": np.c_[values, -values], "acts": values[:count, None] / 10}


def assert_episodes(steps, lengths):
    assert steps["step"].tolist() == [step for count in lengths for step in range(count)]
    assert steps["episode"].tolist() == np.repeat(range(len(lengths)), lengths).tolist()
    np.testing.assert_allclose(steps["actions"][:, 0], steps["observations"][:, 0] / 10, rtol=1e-6)


def saved(text, encoding="utf-8"):
    Path("x.CSV").write_bytes(text.encode(encoding))
    return Path("x.CSV")


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=6),
    st.sampled_from(["indices", "episode_starts", "episode", "dones", "terminated", "episode_ends", "list"]),
    st.booleans(),
    st.integers(1, 7),
)
def test_any_way_of_marking_episodes_gives_the_same_pairs_however_it_is_cut(
    tmp_path_factory, lengths, marks, extra, rows
):
    episodes = [episode(count, 10 * index, extra) for index, count in enumerate(lengths)]
    ids, path = np.repeat(range(len(lengths)), lengths), tmp_path_factory.mktemp("npz") / "x.npz"
    ways = {"indices": np.cumsum(lengths)[:-1], "episode": ids, "episode_starts": np.diff(ids, prepend=-1) > 0}
    ways |= {"dones": np.diff(ids, append=99) > 0, "list": ids, "episode_ends": np.cumsum(lengths)}
    ways["terminated"] = ways["dones"]
    joined = concatenate(episodes)
    np.savez_compressed(
        path,
        obs=np.asfortranarray(joined["obs"]) if rows % 2 else joined["obs"],
        acts=joined["acts"],
        **{marks: ways[marks]},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "PIECE_ROWS", rows)
        patch.setattr(demonstrations, "PIECE_ROWS", 8 - rows)
        assert_episodes(imported(episodes if marks == "list" else path), lengths)


def test_an_episode_with_too_few_observations_is_named_with_both_lengths():
    with pytest.raises(InputError, match="episode 1 has 5 actions, but 3 rows in 'obs'"):
        imported([episode(5), episode(5) | {"obs": np.zeros((3, 2))}])


def test_unknown_names_are_listed_and_can_be_mapped():
    odd = {"Q": episode(3)["obs"][:, :1], "dq": episode(3)["obs"][:, 1:], "u": episode(3)["acts"]}
    with pytest.raises(InputError, match=r"It has Q, dq, u\. Name them, as in --set recording\.actions="):
        imported(odd)
    assert_episodes(imported(odd, observations="q,d*", actions="u"), [3])


def test_nothing_is_unpickled():
    class Bomb:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    np.savez("x.npz", **episode(2), infos=np.array([Bomb(), Bomb()]))
    assert_episodes(imported(Path("x.npz")), [2])
    with pytest.raises(InputError, match="never unpickled"):
        imported(Path("x.npz"), actions="infos")
    Path("y.npz").write_bytes(pickle.dumps(Bomb()))
    with pytest.raises(InputError, match="not a zip"):
        imported(Path("y.npz"))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("change", "spaces", "words"),
    [
        ({"obs": np.zeros((3, 5))}, SPACES, r"the shape \(5,\), and the environment's \(2,\)"),
        ({"obs": np.array([[0, 0], [0, 1e300], [0, 0]])}, SPACES, "step 1 of episode 0 has an observation that is NaN"),
        ({"acts": np.array([0, 0, np.nan])}, SPACES, "step 2 of episode 0"),
        ({"acts": np.array([0, 1, 2])}, Spaces(SPACES.observation, Discrete(2)), "not in the action space"),
        (
            {"obs": np.full((3, 2), 0.5)},
            Spaces(Box(0, 255, (2,), np.uint8), SPACES.action),
            "0.5 in observations, which must be uint8",
        ),
        ({"acts": np.array([0, 50, 0.4])}, Spaces(SPACES.observation, Box(0, 5, (1,), int)), "2 actions are outside"),
        ({"obs": np.zeros((0, 2)), "acts": np.zeros((0, 1))}, SPACES, "no steps"),
    ],
)
def test_what_does_not_fit_the_spaces_is_refused_with_its_place(change, spaces, words):
    with pytest.raises(InputError, match=words):
        imported(episode(3) | change, spaces)


def test_robomimics_demos_come_in_numeric_order_and_are_clipped_only_on_request():
    with h5py.File("x.hdf5", "w") as file:
        for number in range(1, 12):
            one, group = episode(number), file.create_group(f"data/demo_{number}")
            group["obs/q"], group["obs/dq"], group["next_obs/q"] = one["obs"][:, :1], one["obs"][:, 1:], one["obs"]
            group["states"], group["actions"], group["actions_abs"] = one["obs"] + 1, one["acts"], one["acts"] + 50
            group["dones"] = np.arange(number) % 2 == (number - 1) % 2
    with pytest.raises(InputError, match=r"in what order.*recording.observations=obs/dq,obs/q"):
        imported(Path("x.hdf5"))
    steps = imported(Path("x.hdf5"), observations="obs/q,obs/dq")
    assert_episodes(steps, range(1, 12))
    assert steps["terminated"].sum() == 11
    with pytest.raises(InputError, match=r"66 actions are outside.* by up to 49, in the dimensions 0"):
        imported(Path("x.hdf5"), observations="states", actions="actions_abs")
    assert {*imported(Path("x.hdf5"), observations="states", actions="actions_abs", clip=True)["actions"].flat} == {1}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8-sig"),
        ("Versuch Nr. 3: Größe;;;\n;;;\n" + CLEAN.replace(",", ";").replace("\n1", "\n;;;\n\n1") + ";;;\n", "cp1252"),
        (CLEAN.upper().replace("\n", "\r\n").replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", " , ").replace("obs_0", "Obs[0]").replace("obs_1", "Obs[1]"), "ascii"),
        ('Action,obs 1,obs 0,Episode\n0.15,−2,"1.5",first\n0.25,0.001,2.5,\n,9,9,first\n0.35,4,3.5,second', "utf-8"),
    ],
    ids=["decimal commas", "title and empty rows", "tabs", "spaces", "by hand"],
)
def test_a_csv_as_people_save_it_gives_the_pairs_of_a_clean_one(text, encoding):
    clean = imported(saved(CLEAN))
    assert_episodes(clean, [2, 1])
    np.testing.assert_equal(imported(saved(text, encoding)), clean)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("obs_0;obs_1;action\n1.234;2;0,5\n", "'0,5' in row 2 of 'action' has a decimal comma"),
        ('obs_0,obs_1,action\n"1,234",2,0\n', "'1,234' in row 2 of 'obs_0'"),
        ("obs_0,obs_1,action\n1,2,0\n1,,0\n", "row 3 of 'obs_1' is empty"),
        ("obs_0,obs_1,action\n1,2,0\n1,#N/A,0\n", "'#N/A' in row 3 of 'obs_1' is not a number"),
        ("obs_0,obs_1,action\n1,2,0\n1,2\n", "Expected 3 columns"),
        ("obs_0,obs_0,action\n1,2,0\n", "'obs_0' twice"),
        ("A title\nx;y;u\n1;2;0\n", "It has x, y, u"),
        ("", "empty"),
        ("obs_0,obs_1,action,episode\n1,2,0,a\n1,2,0,b\n1,2,0,a\n", "Sort the rows"),
        ("obs_0,obs_1,action,step\n1,2,0,0\n1,2,0,0\n1,2,0,1\n1,2,0,1\n", "Sort the rows"),
        ("obs_0,obs_1,action_0,action_log_prob\n1,2,0,0\n", "which arrays make the actions"),
        ('obs,action\n"[1.0, 2.0]",0\n', "holds lists"),
    ],
)
def test_a_csv_that_is_ambiguous_or_broken_says_why(text, words):
    with pytest.raises(InputError, match=words):
        imported(saved(text))


def test_with_no_environment_the_spaces_are_the_recordings():
    def spaces_of(source):
        with demonstrations.read({"it": (source, RecordingConfig())}, None) as found:
            return found.spaces

    assert spaces_of(saved("obs,action\n0.5,3\n0.1,5\n")) == Spaces(Box(-np.inf, np.inf, (1,)), Discrete(3, start=3))
    seen = {"top": np.zeros((2, 32, 48, 3), np.uint8), "state": np.zeros((2, 2))}
    assert spaces_of({"observations": seen, "actions": [0.5, 1]}).observation == PICTURES.observation
    named = {"observation.images.top": seen["top"], "observation.state": seen["state"], "action": np.zeros(2)}
    write_parquet(Path("x.parquet"), [named])
    assert spaces_of(Path("x.parquet")).observation == PICTURES.observation


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobots_videos_give_each_step_its_own_frame(version):
    def write(name, rows):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), name)

    def film(name, numbers):
        with av.open(name, "w") as container:
            stream = container.add_stream("h264", 30, width=48, height=32)
            for number in numbers:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 48, 3), 20 * number, np.uint8))))
            container.mux(stream.encode())

    spans, camera = [range(5), range(5, 12)], "observation.images.top"
    rows = [
        [
            {"observation.state": [n, 0.0], "action": n / 20, "episode_index": e, "timestamp": (n - span[0]) / 30}
            for n in span
        ]
        for e, span in enumerate(spans)
    ]
    features = {name: {"dtype": "float32"} for name in rows[0][0]} | {camera: {"dtype": "video", "shape": [32, 48, 3]}}
    info = {"codebase_version": version, "fps": 30, "chunks_size": 1000, "total_episodes": 2, "features": features}
    if version == "v3.0":
        info |= {"data_path": "d/{file_index}.parquet", "video_path": "{video_key}-{file_index}.mp4"}
        write("d/0.parquet", rows[0] + rows[1])
        film(f"{camera}-0.mp4", range(12))
        where = {"data/file_index": 0, f"videos/{camera}/file_index": 0}
        listed = [
            {"episode_index": e, f"videos/{camera}/from_timestamp": s[0] / 30} | where for e, s in enumerate(spans)
        ]
        write("meta/episodes/chunk-000/file-000.parquet", listed)
    else:
        info |= {"data_path": "d/{episode_index:06d}.parquet", "video_path": "{video_key}-{episode_index}.mp4"}
        for index, span in enumerate(spans):
            write(f"d/{index:06d}.parquet", rows[index])
            film(f"{camera}-{index}.mp4", span)
        Path("meta").mkdir()
        Path("meta/episodes.jsonl").write_text('{"episode_index": 0}\n{"episode_index": 1}\n')
    Path("meta/info.json").write_text(json.dumps(info))
    steps = imported(Path(), PICTURES)
    assert steps["episode"].tolist() == [0] * 5 + [1] * 7
    np.testing.assert_allclose(
        steps["observations/top"].mean((1, 2, 3)), 20 * steps["observations/state"][:, 0], atol=4
    )
    Path("meta/info.json").write_text(json.dumps(info | {"data_path": "../elsewhere.parquet"}))
    with pytest.raises(InputError, match="outside its folder"):
        imported(Path(), PICTURES)


def test_a_minari_dataset_with_no_spaces_is_refused_before_it_names_code():
    Path("data").mkdir()
    Path("data/metadata.json").write_text(json.dumps({"env_spec": "{}", "data_format": "hdf5"}))
    with pytest.raises(InputError, match="would run whatever"):
        imported(Path())


def test_tuples_are_rows_and_a_final_observation_is_kept():
    given = {name: tuple(rows) for name, rows in episode(2, extra=1).items()}
    with demonstrations.read({"it": ([given, given], RecordingConfig())}, SPACES) as found:
        (block,) = found.blocks()
    assert block.steps["truncated"].tolist() == [False, True] * 2
    np.testing.assert_array_equal(block.finals["observations"], [given["obs"][2]] * 2)


def test_a_parquet_row_with_no_action_ends_its_episode():
    rows = {"obs": [[1.0, 0], [2, 0], [9, 9], [3, 0]], "action": [0.1, 0.2, None, 0.3], "reward": [None, 1, 1, 1]}
    pyarrow.parquet.write_table(pa.table(rows), "x.parquet")
    assert_episodes(imported(Path("x.parquet")), [2, 1])

import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rondel_core.columns import pack, unpack
from rondel_core.driving import Mixing
from rondel_core.errors import InputError
from rondel_core.spaces import BadActionError, Spaces

LEAVES = st.sampled_from(
    [
        Box(-np.inf, np.inf, (3,), np.float64),
        Box(np.float32([-0.1, 0]), np.float32([0.7, np.inf])),
        Box(-1, 1, ()),
        Box(0, 255, (4, 4, 3), np.uint8),
        Box(-5, 5, (2,), np.int64),
        Discrete(4, start=-1),
        MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [2, 3]]),
        MultiBinary(3),
        MultiBinary([2, 2]),
    ]
)
NESTED = st.recursive(
    LEAVES,
    lambda parts: (
        st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(Dict)
        | st.lists(parts, min_size=1, max_size=3).map(Tuple)
    ),
    max_leaves=5,
)
VECTOR = Box(-1, 1, (2,))


@given(NESTED, LEAVES)
def test_spaces_survive_json(observation, action):
    spaces = Spaces(observation, action)
    assert Spaces.from_json(json.loads(json.dumps(spaces.to_json(), allow_nan=False))) == spaces


@given(NESTED)
def test_an_observation_survives_being_split_into_columns(space):
    spaces = Spaces(space, VECTOR)
    space.seed(0)
    observation = space.sample()
    assert data_equivalence(spaces.nest(spaces.split(observation)), observation, exact=True)


@given(st.dictionaries(st.sampled_from("abc"), arrays.arrays(st.sampled_from("? u1 i8 f4 f8".split()), (3, 2))))  # noqa: SIM905
def test_stored_columns_come_back_bit_for_bit(columns):
    strided = {name: column.T for name, column in columns.items()}
    back = unpack(pack(strided))
    assert {n: (c.dtype, c.shape, c.tobytes()) for n, c in back.items()} == {
        n: (c.dtype, c.shape, c.tobytes()) for n, c in strided.items()
    }


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (Text(5), VECTOR, "observations is Text.*not supported"),
        (Dict(a=VECTOR, b=Sequence(VECTOR)), VECTOR, "observations/b is Sequence"),
        (VECTOR, Dict(a=VECTOR), "action space Dict.*not supported"),
        (Dict(), VECTOR, "holds no values"),
        (Dict({"a/b": VECTOR, "a": Dict(b=VECTOR)}), VECTOR, "same name"),
        (Box(0, 255, (2000, 2000, 3), np.uint8), VECTOR, "12,000,000 bytes"),
        (Discrete(10**9), VECTOR, "choices"),
    ],
)
def test_unsupported_spaces_are_refused(observation, action, message):
    with pytest.raises(InputError, match=message):
        Spaces(observation, action)


@pytest.mark.parametrize(
    ("space", "values", "expected"),
    [
        (VECTOR, [[0.5, 7], [-7, 0]], [[0.5, 1], [-1, 0]]),
        (Box(-2, 2, (1,)), [0.5, 1], [[0.5], [1]]),
        (Box(0, 9, (1,), np.int64), [[2.6], [11]], [[3], [9]]),
        (Discrete(3, start=1), [[1.0], [3.0]], [1, 3]),
        (MultiBinary(2), [[True, False], [False, False]], [[1, 0], [0, 0]]),
    ],
)
def test_actions_are_fitted_to_the_space(space, values, expected):
    actions = Spaces(VECTOR, space).fit_actions(values, 2)
    assert (actions.tolist(), actions.dtype) == (expected, space.dtype)


@pytest.mark.parametrize(
    ("space", "values", "row"),
    [
        (VECTOR, [[0, 0], [0, np.nan]], 1),
        (Box(-np.inf, np.inf, (1,)), [[0], [1e300]], 1),
        (VECTOR, [[0, 0, 0], [0, 0, 0]], 0),
        (VECTOR, [0, 0, 0, 0], 0),
        (Discrete(3), [0, 3], 1),
        (Discrete(3), [0.5, 1], 0),
        (Discrete(3), ["left", "right"], 0),
        (Discrete(3), [None, 1], 0),
        (MultiDiscrete([2, 5]), [[1, 4], [2, 4]], 1),
    ],
)
def test_values_that_are_no_actions_are_refused_with_their_row(space, values, row):
    with pytest.raises(BadActionError) as caught:
        Spaces(VECTOR, space).fit_actions(values, 2)
    assert caught.value.row == row


def test_a_countable_observation_outside_its_space_is_found():
    spaces = Spaces(MultiDiscrete([3, 3]), VECTOR)
    assert spaces.first_fault({"observations": np.array([[0, 2], [2, 0]])}) is None
    assert spaces.first_fault({"observations": np.array([[0, 2], [3, 0]])})[0] == 1


@given(LEAVES)
def test_noise_changes_actions_but_keeps_them_in_the_space(space):
    space.seed(0)
    clean = np.array([space.sample() for _ in range(50)])
    kept = clean.copy()
    noisy = Mixing(Spaces(VECTOR, space), 0, 0.5, np.random.default_rng(1)).perturb(clean)
    assert all(space.contains(noisy[row, ...]) for row in range(50))
    assert (noisy != clean).any()
    assert (clean == kept).all()

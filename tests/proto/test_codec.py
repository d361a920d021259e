from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from rondel_core.errors import InputError
from rondel_core.status import Evaluation, RoundStatus, RunStatus, Seconds
from rondel_proto import codec
from rondel_proto.v1 import columns_pb2, monitoring_pb2
from tests.builders import new_block

DTYPES = npst.boolean_dtypes() | npst.integer_dtypes() | npst.unsigned_integer_dtypes() | npst.floating_dtypes()
ARRAYS = npst.arrays(DTYPES, npst.array_shapes(min_side=0, max_side=3))
MESSAGES = st.builds(
    columns_pb2.Array,
    dtype=st.sampled_from(["bool", "uint8", "int16", "float64", "object", "U1", "V8", ""]),
    shape=st.lists(st.integers(-1, 2) | st.sampled_from([2**26, 2**62, -(2**63)]), max_size=3),
    data=st.binary(max_size=4),
)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def over_the_wire(message):
    return type(message).FromString(message.SerializeToString())


def every_field(model, **special):
    """Instances with no field left to its default, so that a new field is covered without being named here."""
    plain = {int: st.integers(0, 2**31 - 1), float: FINITE, str: st.text(max_size=5)}
    plain |= {kind | None: st.none() | values for kind, values in plain.items()}
    fields = {name: field.annotation for name, field in model.model_fields.items() if name not in special}
    return st.builds(model, **special, **{name: plain.get(kind, st.from_type(kind)) for name, kind in fields.items()})


@given(st.dictionaries(st.text(max_size=5), ARRAYS | ARRAYS.map(np.transpose), max_size=3))
def test_columns_round_trip_in_any_byte_order_and_layout(columns):
    decoded = codec.decode_columns(over_the_wire(codec.encode_columns(columns)))
    assert decoded.keys() == columns.keys()
    for name, array in columns.items():
        np.testing.assert_array_equal(decoded[name], array.astype(array.dtype.name), strict=True)


@settings(max_examples=300)
@given(MESSAGES)
@example(columns_pb2.Array(dtype="uint8", shape=[1] * 100, data=b"x"))
@example(columns_pb2.Array(dtype="uint8", shape=[-1, -1], data=b"x"))
@example(columns_pb2.Array(dtype="uint8", shape=[0, 2**62, 2**62]))
@example(columns_pb2.Array(dtype="bool", shape=[1], data=b"\2"))
def test_an_array_message_is_decoded_faithfully_or_refused_as_input(message):
    with suppress(InputError):
        array = codec.decode_array(message)
        assert codec.encode_array(np.array(array.tolist(), array.dtype).reshape(array.shape)) == message


def test_an_array_that_is_not_numbers_cannot_be_sent():
    with pytest.raises(InputError, match="object cannot be sent"):
        codec.encode_array(np.array([None]))


def test_a_block_round_trips():
    block = new_block(5, first=2**40, live=[1, 3], round=4, attempt=2, worker=7)
    decoded = codec.decode_block(over_the_wire(codec.encode_block("run", block)))
    np.testing.assert_equal(vars(decoded) | {"live": vars(*decoded.live)}, vars(block) | {"live": vars(*block.live)})


def test_a_block_may_leave_out_rows_that_it_does_not_have():
    message = codec.encode_block("run", new_block())
    message.live.add(labeler="ada", seconds=1)
    message.ClearField("ask_rows")
    block = codec.decode_block(message)
    assert (len(block.live[0].rows), len(block.ask)) == (0, 0)


@given(
    every_field(
        RunStatus,
        final=st.none() | every_field(Evaluation),
        rounds=st.lists(every_field(RoundStatus, seconds=every_field(Seconds)), max_size=2),
    )
)
def test_a_status_round_trips(status):
    assert codec.decode_status(over_the_wire(codec.encode_status(status))) == status


@pytest.mark.parametrize("model", [RunStatus, RoundStatus, Evaluation, Seconds])
def test_a_status_message_has_the_fields_of_its_model(model):
    assert set(getattr(monitoring_pb2, model.__name__).DESCRIPTOR.fields_by_name) == set(model.model_fields)

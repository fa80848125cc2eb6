"""The shrinker's programs, and the code that it writes for them. None of this needs TensorFlow."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tfmatrix.diagnose.shrinking import code, patterns, simpler
from tfmatrix.diagnose.shrinking.bench import are_one_failure
from tfmatrix.diagnose.shrinking.program import Argument, Node, Program
from tfmatrix.diagnose.shrinking.values import Value
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Evidence, StoredArray

ARITHMETIC = {"AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply}


@pytest.fixture(scope="module")
def value(tmp_path_factory):
    store = ContentStore(tmp_path_factory.mktemp("store"))

    def make(numbers, dtype="float32", is_constant=False):
        array = np.array(numbers, dtype)
        stored = StoredArray(dtype=dtype, shape=list(array.shape), blob=store.put_blob(array.tobytes()))
        return Value(stored, store, is_constant)

    return make


def node(op, output, **inputs):
    arguments = tuple(Argument(name, (tensor,), False) for name, tensor in inputs.items())
    return Node(op, arguments, (), (output,), returns_several=False)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(ARITHMETIC)), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=6
    )
)
def test_the_code_computes_what_the_program_does(value, steps):
    numbers = [np.float64(1.25), np.float64(-3.0)]
    nodes = []
    for op, left, right in steps:
        left = left % len(numbers)
        right = right % len(numbers) if left != 1 else 0  # two constants would need TensorFlow
        nodes.append(node(op, len(numbers), x=left, y=right))
        numbers.append(ARITHMETIC[op](numbers[left], numbers[right]))

    program = Program.of(nodes, {0: value(1.25), 1: value(-3.0, is_constant=True)}, [len(numbers) - 1])
    namespace = {}
    exec("\n".join(code.function_lines(program)), namespace)
    assert namespace["f"](1.25) == numbers[-1]


def test_a_cut_keeps_only_what_its_outputs_need(value):
    nodes = [node("Relu", 1, features=0), node("Exp", 2, x=1), node("Log", 3, x=0), node("AddV2", 4, x=2, y=3)]
    program = Program.of(nodes, {0: value([1, 2])}, [4])

    assert program.returning([2]).op_types == ["Relu", "Exp"]
    assert program.ending_after(3).outputs == (2, 3)
    assert program.with_values({2: value([3, 4])}).op_types == ["Log", "AddV2"]
    assert (
        code.function_lines(program.skipping(nodes[1], passed_on=1))[1] == "    return tf.nn.relu(x) + tf.math.log(x)"
    )


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8", "bool"])
def test_a_pattern_is_written_as_it_was_filled(dtype):
    for pattern in patterns.for_array(np.zeros((3, 7), dtype)):
        np.testing.assert_array_equal(eval(pattern.code([3, 7]), {"np": np}), pattern.fill([3, 7]))


@pytest.mark.parametrize("number", [0.1, 1e-9, -0.0, 16777216.0, math.nan, -math.inf, 1 / 3])
def test_a_number_is_written_with_all_its_bits(number):
    written = patterns.numbers_as_code(np.float32([number]))
    assert np.float32(eval(written, {"np": np})).tobytes() == np.float32([number]).tobytes()


@pytest.mark.parametrize(
    ("numbers", "dtype", "is_constant", "is_users"),
    [
        (3.0, "float32", True, False),
        (1e-9, "float32", True, False),
        ([2, 20000], "int32", True, False),
        (51234.5, "float32", True, True),
        ([0.5, 0.25], "float32", True, True),
        (3.0, "float32", False, True),
        ([7], "int32", False, True),
    ],
)
def test_recorded_numbers_are_the_users_until_they_are_made_up(value, numbers, dtype, is_constant, is_users):
    found = value(numbers, dtype, is_constant)
    assert found.is_users_data == is_users
    assert not found.filled(patterns.Counting(1, 1)).is_users_data


def test_a_part_of_a_recorded_value_is_still_the_users(value):
    program = Program.of([node("Relu", 1, features=0)], {0: value(np.arange(12).reshape(3, 4))}, [1])
    candidates = [*simpler.with_shorter_axes(program, 4), *simpler.with_rounded_value(program, 0)]
    assert [each.given[0].shape for each in candidates[:2]] == [[3, 1], [3, 2]]
    assert all(each.given[0].is_users_data for each in candidates)


@pytest.mark.parametrize(
    ("message", "is_the_same"),
    [
        ("bias must be 1-dimensional[1,2]", True),
        ("Exception in layer dense_3: bias must be 1-dimensional[1,64] somewhere", True),
        ("Incompatible shapes: [1,4] vs. [2,3]", False),
    ],
)
def test_a_candidate_must_raise_the_rows_error_and_no_other(message, is_the_same):
    def error(text):
        return Evidence(status="error", exception="InvalidArgumentError", message=text)

    assert are_one_failure(error("bias must be 1-dimensional[1,4]"), error(message)) == is_the_same

"""A replayed recording gives what Python's own integers do, or says that a guard has failed."""

import operator

import numpy as np
import pytest

from numbakernels._runtime.sizes import Recording, larger, representative, size_class, smaller
from numbakernels._runtime.tape import Tape

from ..support import numbers, pick, seeded

FUNCTIONS = [
    *(operator.add, operator.sub, operator.mul, larger, smaller, max, min),
    lambda a, b: a // (b or 1),
    lambda a, b: a % (b or 3),
    lambda a, b: abs(a) if a == b else -b,
    lambda a, b: a + int(b),
]


def computed(steps, inputs):
    values = [*inputs, 0, 1, -3, 8]
    for function, left, right in steps:
        values.append(function(values[left], values[right]))
    return values


def test_random_arithmetic():
    outcomes = set()
    for rng in seeded(300):
        steps = [(pick(rng, *FUNCTIONS), *numbers(rng, 2, 0, 5 + i)) for i in range(6)]
        recording, first = Recording(), numbers(rng, 2, -5, 40)
        tape = Tape(recording, computed(steps, [recording.input(each) for each in first]), [])
        assert tape.replay(first).tolist() == tape.image.tolist()
        for inputs in (numbers(rng, 2, -5, 40) for _ in range(10)):
            outcomes.add((image := tape.replay(inputs)) is None)
            assert image is None or image[tape.first :].tolist() == computed(steps, inputs)
    assert outcomes == {False, True}


def test_what_overflows_is_left_to_python():
    recording = Recording()
    size = recording.input(5)
    tape = Tape(recording, [size * size], [])
    assert tape.replay([2**30])[-1] == 2**60
    assert tape.replay([2**32]) is None


def test_a_limit_beyond_64_bits_does_not_pin_a_size():
    recording = Recording()
    size = recording.input(5)
    assert size < 2**64
    assert not size > 2**63
    tape = Tape(recording, [size], [])
    assert tape.replay([7])[-1] == 7


def test_size_classes():
    assert np.unique([size_class(extent) for extent in range(15, 66)]).tolist() == [
        *(15, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80)
    ]


def test_a_representative_follows_the_arithmetic_until_its_input_is_pinned():
    size = Recording().input(33)
    half = (size + 1) // 2
    assert representative((half, 7)) == (20, 7)
    assert len(range(size)) == 33
    assert representative(half) == 17


def test_a_size_cannot_be_used_after_planning():
    recording = Recording()
    size = recording.input(33)
    Tape(recording, [], [])
    with pytest.raises(RuntimeError, match="after planning"):
        size + 1

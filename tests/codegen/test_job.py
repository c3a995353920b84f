import numpy as np
import pytest

from numbakernels._codegen import standalone
from numbakernels._codegen.job import Job
from numbakernels._codegen.types import Element


class Parent(Job):
    rows: int


class Child(Parent):
    columns: int


def test_a_job_refuses_unknown_missing_and_repeated_fields():
    parent = Parent(element=Element.of(np.float32), rows=2)
    assert vars(Child(**vars(parent), columns=3)) == vars(parent) | {"columns": 3}
    for fields, message in [
        ({"columns": 3, "colums": 3}, "colums"),
        ({}, "columns"),
        ({"columns": 3, "rows": 1}, "rows"),
    ]:
        with pytest.raises(TypeError, match=message):
            Child(**vars(parent), **fields)


def test_jobs_have_names_of_their_own():
    """Numba tells their types apart by name."""

    def descendants(job):
        return [each for child in job.__subclasses__() for each in (child, *descendants(child))]

    names = [job.__name__ for job in descendants(Job)]
    assert len(names) > 30 and len(set(names)) == len(names)


def test_a_job_that_outgrows_the_slots_of_nopython_is_refused():
    fields = {f"field{number}": int for number in range(standalone.JOB_SLOTS + 1)}
    with pytest.raises(TypeError, match="Large has 129 slots"):
        standalone.sibling_maker(type("Large", (Job,), {"__annotations__": fields}))

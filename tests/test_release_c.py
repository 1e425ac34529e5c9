"""A program that was compiled against the release's header works with today's library."""

import pytest

from release import c_program, models
from release.records import assert_as_recorded, recorded


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return c_program.build(tmp_path_factory.mktemp("program"))


@pytest.mark.parametrize("name", models.EXPORTED)
def test_every_function_of_the_header(program, name):
    assert_as_recorded(c_program.results(program, name), recorded("c-program")[name], 1e-4)

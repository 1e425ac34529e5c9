"""The analyses of the release's models give what they gave then. A summary may gain keys."""

import pytest

from release import analyses, models
from release.records import assert_as_recorded, recorded

# Some are counts of patches above a threshold, or come from searches that stop early.
TOLERANCE = 5e-3


@pytest.mark.parametrize("label", analyses.CALLS)
def test_analyses(label):
    name, call = analyses.CALLS[label]
    model = models.load(name)
    found = call(model, models.samples_for(model))
    assert_as_recorded(found, recorded("analyses")[label], TOLERANCE)

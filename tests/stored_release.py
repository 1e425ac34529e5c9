"""The results that the release (176b419) recorded in stored/release/, and comparing with them."""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

FOLDER = Path(__file__).parent / "stored/release"
MOST_VALUES = 61  # recorded of each array


def plain(value):
    """`value` as dictionaries, lists and scalars. Arrays keep their shape, type and some values."""
    if isinstance(value, np.ndarray):
        return _plain_array(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if hasattr(value, "_fields"):
        # Programs unpack these, so their order and length count too.
        return {"fields": list(value._fields), **plain(value._asdict())}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def _plain_array(array):
    # A frozen generator, and no fixed stride, which could miss whole columns.
    places = np.random.RandomState(0).permutation(array.size)[:MOST_VALUES]
    values = array.ravel()[np.sort(places)]
    digits = 7 if array.itemsize <= 4 else 12
    return {
        "array": f"{array.dtype} {array.shape}",
        "values": [float(f"{value:.{digits}g}") for value in values.astype(float)],
    }


@cache
def recorded(topic):
    return json.loads(gzip.decompress((FOLDER / f"{topic}.json.gz").read_bytes()))


def assert_as_recorded(found, expected, tolerance):
    """Dictionaries may have gained keys. `tolerance` is a share of an array's largest value."""
    _compare(plain(found), expected, tolerance, "result")


def _compare(found, expected, tolerance, where):
    if isinstance(expected, dict) and "array" in expected:
        assert isinstance(found, dict) and found.get("array") == expected["array"], where
        values = np.array(expected["values"])
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        assert_allclose(found["values"], values, rtol=0, atol=tolerance * largest, err_msg=where)
    elif isinstance(expected, dict):
        for name, item in expected.items():
            assert name in found, f"{where} has lost {name}"
            _compare(found[name], item, tolerance, f"{where}/{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), f"{where} is {found}, and was {expected}"
        for number, item in enumerate(expected):
            _compare(found[number], item, tolerance, f"{where}/{number}")
    elif isinstance(expected, float):
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=where)
    else:
        assert found == expected, f"{where} is {found!r}, and was {expected!r}"


def assert_no_worse(found, expected, clean):
    """For a restored image whose method has changed: it is as near to `clean` as it was."""
    found, truth = plain(found), plain(clean)["values"]
    assert found["array"] == expected["array"]
    new, old = (np.linalg.norm(np.subtract(each["values"], truth)) for each in (found, expected))
    assert new < 1.1 * old

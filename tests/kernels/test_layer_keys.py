"""A layer's arrays and settings are matched by key."""

import pickle
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from trial_stacks import STARTS, random_stack, samples, stack_with

import natcore
from natcore._stack import KIND_KEYS, OPTIONAL_KEYS, Keys
from natimg.layers._kinds import KINDS
from natimg.layers._window import window

X = samples(20)
LAYERS = {start: random_stack([start], phis={}).layers[0] for start in STARTS}
LAYERS["window"] = window(2, side=3, stride=2)


def reversed_groups(layer):
    return {group: dict(reversed(getattr(layer, group).items())) for group in Keys._fields}


def test_every_kind_has_its_keys_listed():
    assert KIND_KEYS.keys() == KINDS.keys()


@pytest.mark.parametrize("start", STARTS)
def test_any_order_gives_the_same(start):
    stack = stack_with(start, "middle")
    turned = replace(stack, layers=[replace(own, **reversed_groups(own)) for own in stack.layers])
    assert_array_equal(natcore.forward(turned, X), natcore.forward(stack, X))
    gradients = [natcore.mean_log_density(each, X).gradient for each in (turned, stack)]
    assert_array_equal(*gradients)
    assert_array_equal(turned.flatten(), stack.flatten())
    assert turned.unflatten(gradients[0]).to_bytes() == stack.unflatten(gradients[0]).to_bytes()


def test_so_does_that_of_a_windows_settings():
    turned = natcore.Layer("window", 2, 19, settings={"stride": 2, "side": 3})
    assert natcore.Stack([turned]).to_bytes() == natcore.Stack([LAYERS["window"]]).to_bytes()


@pytest.mark.parametrize("start", LAYERS)
@pytest.mark.parametrize("group", Keys._fields)
def test_an_unknown_or_missing_key_is_refused_with_the_right_ones(start, group):
    layer = LAYERS[start]
    given = getattr(layer, group)
    listed = ".*".join(key for keys in KIND_KEYS[layer.kind] for key in keys)
    with pytest.raises(ValueError, match=f"{group} has the unknown key 'W'.*{listed}"):
        replace(layer, **{group: {**given, "W": np.ones(1)}})
    for missing in given.keys() - OPTIONAL_KEYS.keys():
        with pytest.raises(ValueError, match=f"{group} lacks the key '{missing}'.*{listed}"):
            replace(layer, **{group: {key: given[key] for key in given.keys() - {missing}}})


def test_an_array_that_is_left_out_is_absent():
    fixed, settings = {"mean": X[0], "projection": np.eye(9)}, {"remove_dc": 0, "radius": 1}
    layer = natcore.Layer("gain", 9, 9, fixed=fixed, settings=settings)
    assert_array_equal(natcore.forward(natcore.Stack([layer]), X), X - X[0])


@pytest.mark.parametrize("start", LAYERS)
def test_pickles_from_before_keys_were_checked(start):
    layer = LAYERS[start]
    renamed = {
        group: {key.upper(): value for key, value in getattr(layer, group).items()}
        for group in Keys._fields
    }
    for groups in (renamed, reversed_groups(layer)):
        unchecked = copy(layer)
        vars(unchecked).update(groups)
        opened = pickle.loads(pickle.dumps(unchecked))
        assert natcore.Stack([opened]).to_bytes() == natcore.Stack([layer]).to_bytes()
        assert [tuple(getattr(opened, group)) for group in groups] == list(KIND_KEYS[layer.kind])

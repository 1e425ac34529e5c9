# cython: language_level=3, boundscheck=False, wraparound=False
"""A loop that owns its threads, and calls the serial form of a kernel inside them."""

from cython.parallel cimport prange

cimport natcore.api as natcore_api
from natcore.api cimport NATCORE_FLOAT32, NATCORE_Y2, SERIAL, natcore_network

import numpy as np


def strongest_pools(network, const float[:, ::1] patches):
    """The most active second-layer unit for each row. `network` is from ``model.to_network()``."""
    cdef natcore_network view = natcore_api.view_network(network)
    if view.layer1.dtype != NATCORE_FLOAT32 or patches.shape[1] != view.layer1.n_inputs:
        raise ValueError(f"expected a float32 network and rows of {view.layer1.n_inputs} pixels")
    cdef Py_ssize_t start, n = patches.shape[0]
    cdef float[:, ::1] y2 = np.empty((n, view.n_pools), np.float32)
    cdef int failures = 0
    for start in prange(0, n, 256, nogil=True):
        failures += natcore_api.forward(
            &view, NATCORE_Y2, &patches[start, 0], min(256, n - start), &y2[start, 0], SERIAL
        ) != 0
    if failures:
        raise MemoryError
    return np.argmax(y2, axis=1)

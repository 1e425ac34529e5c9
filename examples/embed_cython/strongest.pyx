# cython: language_level=3, boundscheck=False, wraparound=False
"""Calling a kernel from a loop that owns its threads, and calling one on natcore's threads."""

from cython.parallel cimport prange

cimport natcore.api as natcore_api
from natcore.api cimport ALL_THREADS, NATCORE_FLOAT32, SERIAL, natcore_stack

import numpy as np


cdef check_patches(const natcore_stack *view, const float[:, ::1] patches):
    """The kernels trust the sizes that they are given."""
    if view.dtype != NATCORE_FLOAT32 or patches.shape[1] != view.layers[0].n_inputs:
        raise ValueError(f"expected a float32 stack and rows of {view.layers[0].n_inputs} pixels")


def strongest_pools(stack, const float[:, ::1] patches):
    """The most active second-layer unit for each row. `stack` is from ``model.to_stack()``."""
    cdef natcore_stack view
    natcore_api.view_stack(stack, &view)
    check_patches(&view, patches)
    names = [view.layers[i].name for i in range(view.n_layers)]
    view.n_layers = names.index(b"y2") + 1
    cdef Py_ssize_t start, n = patches.shape[0]
    cdef float[:, ::1] y2 = np.empty((n, view.layers[view.n_layers - 1].n_outputs), np.float32)
    cdef int failures = 0
    for start in prange(0, n, 256, nogil=True):
        failures += natcore_api.stack_evaluate(
            &view, &patches[start, 0], min(256, n - start), NULL, &y2[start, 0], NULL, NULL, SERIAL
        ) != 0
    if failures:
        raise MemoryError
    return np.argmax(y2, axis=1)


def least_likely(stack, const float[:, ::1] patches):
    """The row that any model finds least likely. `stack` is from ``model.to_stack()``."""
    cdef natcore_stack view
    natcore_api.view_stack(stack, &view)
    check_patches(&view, patches)
    cdef Py_ssize_t n = patches.shape[0]
    cdef float[::1] log_p = np.empty(n, np.float32)
    cdef int status
    with nogil:
        status = natcore_api.stack_evaluate(
            &view, &patches[0, 0], n, NULL, NULL, &log_p[0], NULL, ALL_THREADS
        )
    if status:
        raise MemoryError
    return np.argmin(log_p)

# cython: language_level=3
"""Hands the C library's functions to other extension modules: see api.pxd."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset

from natcore._structures import PHI_NAMES, Block, Gain, Network

cdef extern from "natcore.h" nogil:
    int natcore_gain_control(...)
    int natcore_forward(...)
    int natcore_gabor_grid(...)
    int natcore_evaluate(...)
    int natcore_image_score(...)
    int natcore_draw_noise(...)
    int natcore_nce(...)
    int natcore_score_matching(...)
    int natcore_ica_sums(...)
    int natcore_adam(...)
    const char *natcore_isa()
    int natcore_has_bfloat16()
    int natcore_has_openmp()
    int natcore_default_threads()


cdef const void *start_of(array) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef const void *start = view.buf
    PyBuffer_Release(&view)
    return start


cdef require(value, kind):
    if not isinstance(value, kind):
        raise TypeError(f"expected a natcore.{kind.__name__}, got {type(value).__name__}")


cdef natcore_gain view_gain(object gain) except *:
    require(gain, Gain)
    cdef natcore_gain view
    view.dtype = NATCORE_FLOAT64 if gain.projection.itemsize == 8 else NATCORE_FLOAT32
    view.n_outputs, view.n_inputs = gain.projection.shape
    view.n_norm = 0 if gain.norm_factor is None else len(gain.norm_factor)
    view.remove_dc = bool(gain.remove_dc)
    view.mean = start_of(gain.mean)
    view.projection = start_of(gain.projection)
    view.norm_factor = start_of(gain.norm_factor)
    view.radius = gain.radius
    return view


cdef natcore_network view_network(object network) except *:
    require(network, Network)
    cdef natcore_network view
    memset(&view, 0, sizeof(view))
    view.layer1 = view_gain(network.layer1)
    view.n_pools = len(network.pooling)
    view.pooling = start_of(network.pooling)
    if network.layer3 is not None:
        view.layer3 = view_gain(network.layer3)
    return view


cdef natcore_block view_block(object block) except *:
    require(block, Block)
    cdef natcore_block view
    view.dtype = NATCORE_FLOAT64 if block.filters.itemsize == 8 else NATCORE_FLOAT32
    view.n_filters, view.n_inputs = block.filters.shape
    view.n_units, view.n_coefficients = block.coefficients.shape
    view.phi = <natcore_phi><int>PHI_NAMES.index(block.phi)
    view.filters = start_of(block.filters)
    view.pooling = start_of(block.pooling)
    view.coefficients = start_of(block.coefficients)
    view.knot_spacing = block.knot_spacing
    view.constant = block.constant
    return view


cdef int gain_control(const natcore_gain *gain, const void *x, int64_t n, void *out,
                      int n_threads) noexcept nogil:
    return natcore_gain_control(gain, x, n, out, n_threads)


cdef int forward(const natcore_network *network, natcore_layer layer, const void *x, int64_t n,
                 void *out, int n_threads) noexcept nogil:
    return natcore_forward(network, layer, x, n, out, n_threads)


cdef int gabor_grid(const natcore_network *network, natcore_layer layer,
                    const natcore_gabors *gabors, void *out, int n_threads) noexcept nogil:
    return natcore_gabor_grid(network, layer, gabors, out, n_threads)


cdef int evaluate(const natcore_block *block, const void *x, int64_t n, const void *pull, void *t,
                  void *log_p, void *score, int n_threads) noexcept nogil:
    return natcore_evaluate(block, x, n, pull, t, log_p, score, n_threads)


cdef int image_score(const natcore_block *block, const void *image, int height, int width, int size,
                     void *out, int n_threads) noexcept nogil:
    return natcore_image_score(block, image, height, width, size, out, n_threads)


cdef int draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                    void *out, int n_threads) noexcept nogil:
    return natcore_draw_noise(dtype, noise, n, n_inputs, out, n_threads)


cdef int nce(const natcore_block *block, const natcore_samples *data, const natcore_samples *noise,
             const natcore_nce_options *options, double *result, void *gradient,
             int n_threads) noexcept nogil:
    return natcore_nce(block, data, noise, options, result, gradient, n_threads)


cdef int score_matching(const natcore_block *block, const natcore_samples *data,
                        const natcore_score_options *options, double *loss, void *gradient,
                        int n_threads) noexcept nogil:
    return natcore_score_matching(block, data, options, loss, gradient, n_threads)


cdef int ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                  const natcore_samples *data, int bfloat16, void *out,
                  int n_threads) noexcept nogil:
    return natcore_ica_sums(dtype, filters, n_filters, n_inputs, data, bfloat16, out, n_threads)


cdef int adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
              const void *gradient, void *first_moment, void *second_moment, void *parameters,
              int n_threads) noexcept nogil:
    return natcore_adam(dtype, options, n, gradient, first_moment, second_moment, parameters,
                        n_threads)


cdef const char *isa() noexcept nogil:
    return natcore_isa()


cdef bint has_bfloat16() noexcept nogil:
    return natcore_has_bfloat16()


cdef bint has_openmp() noexcept nogil:
    return natcore_has_openmp()


cdef int default_threads() noexcept nogil:
    return natcore_default_threads()

# cython: language_level=3
"""Hands the C library's functions to other extension modules: see api.pxd."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset, strncpy

from natcore._affinity import N_PROCESSORS
from natcore._stack import PHI_NAMES
from natcore._structures import Block, Gain, Network, as_stack

cdef extern from "natcore.h" nogil:
    int natcore_draw_noise(...)
    int natcore_encode_int8(...)
    int natcore_ica_sums(...)
    int natcore_adam(...)
    int natcore_stack_count_sound(...)
    int natcore_stack_evaluate(...)
    int natcore_stack_forward_int8(...)
    int natcore_stack_feature_maps(...)
    int natcore_stack_gabor_grid(...)
    int natcore_stack_image_score(...)
    int natcore_stack_evaluate_images(...)
    int natcore_stack_backward_images(...)
    int natcore_stack_match_images(...)
    int natcore_stack_mean_log_p_images(...)
    int natcore_stack_nce(...)
    int natcore_stack_score_matching(...)
    int natcore_stack_conditional_nce(...)
    int natcore_stack_denoising(...)
    int natcore_stack_mean_log_p(...)
    const char *natcore_isa()
    int natcore_has_int8()
    int natcore_has_openmp()
    int natcore_default_threads()
    void natcore_limit_default_threads(int)

natcore_limit_default_threads(N_PROCESSORS)


cdef const void *start_of(array) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef const void *start = view.buf
    PyBuffer_Release(&view)
    return start


cdef natcore_array view_array(array, dtype) except *:
    if array is None:
        return natcore_array(NULL, 0, 0)
    if array.dtype != dtype:
        raise ValueError(f"a stack of {dtype} cannot hold an array of {array.dtype}")
    if array.ndim == 1:
        return natcore_array(start_of(array), 1, len(array))
    n_rows, n_columns = array.shape
    return natcore_array(start_of(array), n_rows, n_columns)


cdef int view_layer(layer, dtype, natcore_stack_layer *view) except -1:
    cdef list arrays = [*layer.learned.values(), *layer.fixed.values()]
    cdef list settings = [*layer.settings.values()]
    cdef natcore_array coefficients
    memset(view, 0, sizeof(natcore_stack_layer))
    strncpy(view.kind, layer.kind.encode(), NATCORE_NAME_SIZE - 1)
    strncpy(view.name, layer.name.encode(), NATCORE_NAME_SIZE - 1)
    view.n_inputs = layer.n_inputs
    view.n_outputs = layer.n_outputs
    view.n_learned = len(layer.learned)
    for i in range(min(len(arrays), NATCORE_MAX_ARRAYS)):
        view.arrays[i] = view_array(arrays[i], dtype)
    for i in range(min(len(settings), NATCORE_MAX_SETTINGS)):
        view.settings[i] = settings[i]
    if layer.term is not None:
        coefficients = view_array(layer.term.coefficients, dtype)
        if coefficients.n_rows != view.n_outputs:
            raise ValueError("coefficients must have a row for each unit")
        view.term.is_present = True
        view.term.phi = <natcore_phi><int>PHI_NAMES.index(layer.term.phi)
        view.term.coefficients = coefficients.values
        view.term.n_coefficients = coefficients.n_columns
        view.term.knot_spacing = layer.term.knot_spacing
        view.term.first_knot = layer.term.first_knot
    return 0


cdef natcore_stack *view_stack(object model, natcore_stack *view) except NULL:
    stack = as_stack(model, Gain, Network, Block)
    view.dtype = NATCORE_FLOAT64 if stack.dtype.itemsize == 8 else NATCORE_FLOAT32
    view.n_layers = len(stack.layers)
    view.n_fixed = stack.n_fixed
    view.constant = stack.constant
    for i in range(view.n_layers):
        view_layer(stack.layers[i], stack.dtype, &view.layers[i])
    cdef int n_valid = natcore_stack_count_sound(view)
    if n_valid < view.n_layers:
        raise ValueError(
            f"layers[{n_valid}] is no {stack.layers[n_valid].kind!r} layer that natcore knows: "
            "check its sizes, its settings and the shapes of its arrays"
        )
    return view


cdef int draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                    void *out, int n_threads) noexcept nogil:
    return natcore_draw_noise(dtype, noise, n, n_inputs, out, n_threads)


cdef int encode_int8(const float *x, int64_t n, int n_inputs, void *out,
                     int n_threads) noexcept nogil:
    return natcore_encode_int8(x, n, n_inputs, out, n_threads)


cdef int ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                  const natcore_samples *data, int int8, void *out,
                  int n_threads) noexcept nogil:
    return natcore_ica_sums(dtype, filters, n_filters, n_inputs, data, int8, out, n_threads)


cdef int adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
              const void *gradient, void *first_moment, void *second_moment, void *parameters,
              int n_threads) noexcept nogil:
    return natcore_adam(dtype, options, n, gradient, first_moment, second_moment, parameters,
                        n_threads)


cdef int stack_evaluate(const natcore_stack *stack, const void *x, int64_t n,
                        const void *grad_output, void *out, void *log_p, void *score,
                        int n_threads) noexcept nogil:
    return natcore_stack_evaluate(stack, x, n, grad_output, out, log_p, score, n_threads)


cdef int stack_forward_int8(const natcore_stack *stack, const natcore_sparse *preconditioner,
                            const natcore_samples *x, void *out, int n_threads) noexcept nogil:
    return natcore_stack_forward_int8(stack, preconditioner, x, out, n_threads)


cdef int stack_feature_maps(const natcore_stack *stack, const natcore_windows *windows,
                            const void *image, void *out, int n_threads) noexcept nogil:
    return natcore_stack_feature_maps(stack, windows, image, out, n_threads)


cdef int stack_gabor_grid(const natcore_stack *stack, const natcore_gabors *gabors, void *out,
                          int n_threads) noexcept nogil:
    return natcore_stack_gabor_grid(stack, gabors, out, n_threads)


cdef int stack_image_score(const natcore_stack *stack, const void *image, int height, int width,
                           int size, void *out, int n_threads) noexcept nogil:
    return natcore_stack_image_score(stack, image, height, width, size, out, n_threads)


cdef int stack_evaluate_images(const natcore_stack *stack, const natcore_images *images, void *out,
                               double *log_p, void *score, int n_threads) noexcept nogil:
    return natcore_stack_evaluate_images(stack, images, out, log_p, score, n_threads)


cdef int stack_backward_images(const natcore_stack *stack, const natcore_images *images,
                               const void *grad_output, double *log_p, void *score,
                               int n_threads) noexcept nogil:
    return natcore_stack_backward_images(stack, images, grad_output, log_p, score, n_threads)


cdef int stack_match_images(const natcore_stack *stack, const natcore_images *images,
                            const void *targets, double *loss, void *gradient,
                            int n_threads) noexcept nogil:
    return natcore_stack_match_images(stack, images, targets, loss, gradient, n_threads)


cdef int stack_mean_log_p_images(const natcore_stack *stack, const natcore_images *images,
                                 const double *weights, double *log_p, void *gradient,
                                 int n_threads) noexcept nogil:
    return natcore_stack_mean_log_p_images(stack, images, weights, log_p, gradient, n_threads)


cdef int stack_nce(const natcore_stack *stack, const natcore_samples *data,
                   const natcore_samples *noise, const natcore_nce_options *options, double *result,
                   void *gradient, int n_threads) noexcept nogil:
    return natcore_stack_nce(stack, data, noise, options, result, gradient, n_threads)


cdef int stack_score_matching(const natcore_stack *stack, const natcore_samples *data,
                              const natcore_score_options *options, double *loss, void *gradient,
                              int n_threads) noexcept nogil:
    return natcore_stack_score_matching(stack, data, options, loss, gradient, n_threads)


cdef int stack_conditional_nce(const natcore_stack *stack, const natcore_samples *data,
                               const natcore_jitter *jitter, double *result, void *gradient,
                               int n_threads) noexcept nogil:
    return natcore_stack_conditional_nce(stack, data, jitter, result, gradient, n_threads)


cdef int stack_denoising(const natcore_stack *stack, const natcore_samples *data,
                         const natcore_jitter *jitter, double *loss, void *gradient,
                         int n_threads) noexcept nogil:
    return natcore_stack_denoising(stack, data, jitter, loss, gradient, n_threads)


cdef int stack_mean_log_p(const natcore_stack *stack, const natcore_samples *data,
                          const double *weights, double *mean, void *gradient,
                          int n_threads) noexcept nogil:
    return natcore_stack_mean_log_p(stack, data, weights, mean, gradient, n_threads)


cdef const char *isa() noexcept nogil:
    return natcore_isa()


cdef bint has_int8() noexcept nogil:
    return natcore_has_int8()


cdef bint has_openmp() noexcept nogil:
    return natcore_has_openmp()


cdef int default_threads() noexcept nogil:
    return natcore_default_threads()

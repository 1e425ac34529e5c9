# cython: language_level=3
# The public Cython interface. natcore.h documents each structure and function; compile with
# natcore.get_include() on the C include path. Nothing needs linking.
#
# Every kernel runs without the GIL and returns NATCORE_OK or a negative status. Its last argument
# is a thread count, ALL_THREADS, or SERIAL: the serial form starts no thread and waits for none, so
# it can be called inside prange or from threads of your own.

from libc.stdint cimport int64_t, uint64_t

cdef extern from "natcore.h" nogil:
    enum: NATCORE_OK, NATCORE_NO_MEMORY, NATCORE_INVALID
    enum: NATCORE_MAX_LAYERS, NATCORE_MAX_ARRAYS, NATCORE_MAX_SETTINGS, NATCORE_NAME_SIZE
    enum: NATCORE_MAX_DRAWS
    ctypedef enum natcore_dtype: NATCORE_FLOAT32, NATCORE_FLOAT64
    ctypedef enum natcore_phi:
        NATCORE_THRESHOLD, NATCORE_ROOT, NATCORE_LOG, NATCORE_SPLINE, NATCORE_SCALED_THRESHOLD,
        NATCORE_LOG_COSH
    ctypedef enum natcore_score_form: NATCORE_EUCLIDEAN, NATCORE_SPHERICAL, NATCORE_DENOISING

    ctypedef struct natcore_gabors:
        int height, width
        double frequency, sigma
        int n_rows, n_columns, n_orientations, n_phases
        const double *rows
        const double *columns
        const double *orientations
        const double *phases

    ctypedef struct natcore_noise:
        int n_hidden
        double radius
        uint64_t seed, first

    ctypedef struct natcore_samples:
        const void *values
        const int64_t *index
        int64_t n
        int int8

    ctypedef struct natcore_sparse:
        int n_rows, n_columns
        const int *starts
        const int *columns
        const float *weights

    ctypedef struct natcore_nce_options:
        natcore_noise noise
        int int8
        double thinning
        int quartets

    ctypedef struct natcore_score_options:
        natcore_score_form form
        double sigma
        uint64_t seed, first
        int int8, image_side

    ctypedef struct natcore_adam_options:
        double step_size, beta1, beta2, epsilon
        int64_t step
        double lower

    ctypedef struct natcore_array:
        const void *values
        int n_rows, n_columns

    ctypedef struct natcore_term:
        int is_present, n_coefficients
        natcore_phi phi
        const void *coefficients
        double knot_spacing, first_knot

    ctypedef struct natcore_stack_layer:
        char kind[NATCORE_NAME_SIZE]
        char name[NATCORE_NAME_SIZE]
        int n_inputs, n_outputs, n_learned
        natcore_array arrays[NATCORE_MAX_ARRAYS]
        double settings[NATCORE_MAX_SETTINGS]
        natcore_term term

    ctypedef struct natcore_stack:
        natcore_dtype dtype
        int n_layers, n_fixed
        double constant
        natcore_stack_layer layers[NATCORE_MAX_LAYERS]

    ctypedef struct natcore_windows:
        int n_frames, height, width, n_channels
        int window_frames, window_height, window_width
        int row_stride, column_stride
        int64_t unit_step, frame_step, row_step

    ctypedef struct natcore_images:
        const void *values
        int64_t n
        int height, width, is_unpadded

    ctypedef struct natcore_jitter:
        natcore_noise noise
        double sigma
        int n_draws, int8
        double thinning

cdef enum:
    ALL_THREADS = 0
    SERIAL = 1

# Point `view` at a natcore.Stack, Gain, Network or Block, and return it. It is valid while that
# object lives. This needs the GIL.
cdef natcore_stack *view_stack(object model, natcore_stack *view) except NULL

cdef int draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                    void *out, int n_threads) noexcept nogil
cdef int encode_int8(const float *x, int64_t n, int n_inputs, void *out,
                     int n_threads) noexcept nogil
cdef int ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                  const natcore_samples *data, int int8, void *out,
                  int n_threads) noexcept nogil
cdef int adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
              const void *gradient, void *first_moment, void *second_moment, void *parameters,
              int n_threads) noexcept nogil

cdef int stack_evaluate(const natcore_stack *stack, const void *x, int64_t n,
                        const void *grad_output, void *out, void *log_p, void *score,
                        int n_threads) noexcept nogil
cdef int stack_forward_int8(const natcore_stack *stack, const natcore_sparse *preconditioner,
                            const natcore_samples *x, void *out, int n_threads) noexcept nogil
cdef int stack_feature_maps(const natcore_stack *stack, const natcore_windows *windows,
                            const void *image, void *out, int n_threads) noexcept nogil
cdef int stack_gabor_grid(const natcore_stack *stack, const natcore_gabors *gabors, void *out,
                          int n_threads) noexcept nogil
cdef int stack_image_score(const natcore_stack *stack, const void *image, int height, int width,
                           int size, void *out, int n_threads) noexcept nogil
cdef int stack_evaluate_images(const natcore_stack *stack, const natcore_images *images, void *out,
                               double *log_p, void *score, int n_threads) noexcept nogil
cdef int stack_backward_images(const natcore_stack *stack, const natcore_images *images,
                               const void *grad_output, double *log_p, void *score,
                               int n_threads) noexcept nogil
cdef int stack_match_images(const natcore_stack *stack, const natcore_images *images,
                            const void *targets, double *loss, void *gradient,
                            int n_threads) noexcept nogil
cdef int stack_mean_log_p_images(const natcore_stack *stack, const natcore_images *images,
                                 const double *weights, double *log_p, void *gradient,
                                 int n_threads) noexcept nogil
cdef int stack_nce(const natcore_stack *stack, const natcore_samples *data,
                   const natcore_samples *noise, const natcore_nce_options *options, double *result,
                   void *gradient, int n_threads) noexcept nogil
cdef int stack_score_matching(const natcore_stack *stack, const natcore_samples *data,
                              const natcore_score_options *options, double *loss, void *gradient,
                              int n_threads) noexcept nogil
cdef int stack_conditional_nce(const natcore_stack *stack, const natcore_samples *data,
                               const natcore_jitter *jitter, double *result, void *gradient,
                               int n_threads) noexcept nogil
cdef int stack_denoising(const natcore_stack *stack, const natcore_samples *data,
                         const natcore_jitter *jitter, double *loss, void *gradient,
                         int n_threads) noexcept nogil
cdef int stack_mean_log_p(const natcore_stack *stack, const natcore_samples *data,
                          const double *weights, double *mean, void *gradient,
                          int n_threads) noexcept nogil

cdef const char *isa() noexcept nogil
cdef bint has_int8() noexcept nogil
cdef bint has_openmp() noexcept nogil
cdef int default_threads() noexcept nogil

/* natcore: kernels for hierarchical models of natural images. C11 or C++, no Python, no BLAS.
 *
 * Memory   Arrays are dense and row-major, hold the type that `dtype` names, and belong to the
 *          caller. Sizes are trusted. Each thread keeps its own scratch until it exits.
 * Threads  `n_threads` is a count, or 0 for natcore_default_threads(). With 1 the work stays on the
 *          calling thread. Any function may be called from several threads at once. A forked child
 *          runs on one thread. The floating-point mode is left as it was found.
 * Results  The same arguments and instruction set give the same bits, at any thread count. exp and
 *          log are within a few units in the last place; subnormal numbers count as zero.
 * Status   Functions return NATCORE_OK or a negative natcore_status.
 * Models   A natcore_stack is a list of layers. Read one from an exported file with
 *          natcore_stack_view, or fill it in yourself.
 */
#ifndef NATCORE_H
#define NATCORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { NATCORE_OK = 0, NATCORE_NO_MEMORY = -1, NATCORE_INVALID = -2 } natcore_status;
typedef enum { NATCORE_FLOAT32, NATCORE_FLOAT64 } natcore_dtype;

/* ---- Stacks of layers ---- */

#define NATCORE_MAX_LAYERS 64
#define NATCORE_MAX_ARRAYS 6
#define NATCORE_MAX_SETTINGS 8
#define NATCORE_NAME_SIZE 16
#define NATCORE_MAX_KNOTS 128

/* A vector is one row. An array that is absent has no rows. */
typedef struct {
    const void *values;
    int n_rows, n_columns;
} natcore_array;

typedef enum {
    NATCORE_THRESHOLD,        /* softplus(4 (t + b)) / 4; one coefficient b a unit */
    NATCORE_ROOT,             /* -exp(t / 2), which is -sqrt(1 + u); no coefficient */
    NATCORE_LOG,              /* -a t; one coefficient a */
    NATCORE_SPLINE,           /* cubic spline; its coefficients are the slopes between knots */
    NATCORE_SCALED_THRESHOLD, /* a softplus(4 (t + b)) / 4; coefficients b and a */
    NATCORE_LOG_COSH          /* -a ln cosh t; one coefficient a */
} natcore_phi;

/* A layer's share of log p: the sum of phi over its outputs. A spline is zero at first_knot, has
 * its other knots knot_spacing apart above that, and is straight beyond both ends. */
typedef struct {
    int is_present, n_coefficients;
    natcore_phi phi;
    const void *coefficients; /* [n_outputs][n_coefficients] */
    double knot_spacing, first_knot;
} natcore_term;

/* kind       output                    learned arrays  fixed arrays              settings
 * linear     W x                       W
 * pool       ln(1 + V x^2)             V
 * gain       radius P v / |F v|                        P, F, mean                radius,
 *                                                                                remove_dc,
 *                                                                                taper_contrast
 * rectify    max(x, 0), with a corner                                            h
 *            rounded from 0 to h
 * normalise  x / sqrt(s^2 + U x^2)     U, s
 * polarities max(x - t, 0)^2, and then                                           t
 *            max(-x - t, 0)^2
 * compress   sign(x) ln(1 + g |x|)                                               g
 * blur       sum over a window's places                taps
 *            of taps[place] x[place]
 * window     see natcore_images                                                  side, stride
 *
 * In a gain, v = x - (x's own average, if remove_dc) - mean, and the output is zero where |F v| is.
 * F is zero below its diagonal; if it is absent, the output is P v. The mean may be absent too.
 * With remove_dc, each row of P and F must sum to zero. */
typedef struct {
    char kind[NATCORE_NAME_SIZE];
    char name[NATCORE_NAME_SIZE]; /* of its output, such as "y2"; it may be empty */
    int n_inputs, n_outputs;
    int n_learned; /* the first arrays */
    natcore_array arrays[NATCORE_MAX_ARRAYS];
    double settings[NATCORE_MAX_SETTINGS];
    natcore_term term;
} natcore_stack_layer;

/* Each layer takes the output of the one before, and log p is the constant plus all their terms.
 * A sample for which the first layer gives only zeros is blank: every layer gives zeros for it.
 * If the first layer is a gain whose taper_contrast is not 0, outputs go to that zero smoothly.
 * With e = mean(v^2) / taper_contrast^2, those that a function returns are multiplied by
 * 3 e^2 - 2 e^3 where e < 1. That taper is no part of log p, and no layer sees it.
 * A gradient is one array that holds each layer's learned arrays and then its coefficients, and
 * at the end the constant. */
typedef struct {
    natcore_dtype dtype;
    int n_layers; /* lower it to stop at an earlier layer */
    int n_fixed;  /* the first layers, whose gradient is not computed but set to zero */
    double constant;
    natcore_stack_layer layers[NATCORE_MAX_LAYERS];
} natcore_stack;

/* Point `stack` into any exported model, which must be 8-byte aligned and outlive it. */
int natcore_stack_view(const void *bytes, size_t size, natcore_stack *stack);

/* How many layers, from the first, are of a known kind and have arrays of the right shapes. */
int natcore_stack_count_sound(const natcore_stack *stack);

/* ---- Outputs and densities ---- */

/* x is [n][inputs]. Any of the results may be NULL: the last layer's `out` [n][units], log_p [n],
 * and score [n][inputs]. The score is the gradient in x of log p, plus that of
 * sum(grad_output * out) if grad_output [n][units] is not NULL. */
int natcore_stack_evaluate(const natcore_stack *stack, const void *x, int64_t n,
                           const void *grad_output, void *out, void *log_p, void *score,
                           int n_threads);

/* Round Gabor stimuli of one frequency. At distance (r, c) from the center, rows running down:
 *     exp(-(r^2 + c^2) / (2 sigma^2)) cos(2 pi frequency (r cos o + c sin o) + phase)
 * Orientation o = 0 has horizontal stripes, and turns counterclockwise. Angles are in radians. */
typedef struct {
    int height, width;
    double frequency, sigma;
    int n_rows, n_columns, n_orientations, n_phases;
    const double *rows, *columns, *orientations, *phases;
} natcore_gabors;

/* out is [n_rows][n_columns][n_orientations][n_phases][units]. The first layer must be a gain that
 * has no mean. */
int natcore_stack_gabor_grid(const natcore_stack *stack, const natcore_gabors *gabors, void *out,
                             int n_threads);

/* Windows that slide over an image of [n_frames][height][width][n_channels], a frame at a time.
 * Each is a sample of [window_frames][window_height][window_width][n_channels]. With windows of one
 * frame, the frames are just separate images. */
typedef struct {
    int n_frames, height, width, n_channels;
    int window_frames, window_height, window_width;
    int row_stride, column_stride;
    int64_t unit_step, frame_step, row_step; /* numbers between those of out; 0 leaves no gap */
} natcore_windows;

/* The last layer's outputs for each window that lies within the image, as
 *     out[units][n_frames - window_frames + 1][(height - window_height) / row_stride + 1]
 *        [(width - window_width) / column_stride + 1].
 * Overlapping windows share work where that is faster. The first layer's outputs then differ from
 * natcore_stack_evaluate's by rounding, of up to about a thousand units in the last place of their
 * usual size, and no more threads are used than fit in 200 MB. */
int natcore_stack_feature_maps(const natcore_stack *stack, const natcore_windows *windows,
                               const void *image, void *out, int n_threads);

/* Add the scores of all size x size patches into out, where they lie. Both images are
 * [height][width], and the stack has size * size inputs. */
int natcore_stack_image_score(const natcore_stack *stack, const void *image, int height, int width,
                              int size, void *out, int n_threads);

/* ---- Convolutional stacks ---- */

/* Whole images, [n][height][width][the stack's inputs], for a convolutional stack.
 *
 * Such a stack starts with a window, and has a linear layer or a blur after each. A window's output
 * is a square of the places below, as [side][side][features], and then a 1, which gives the filters
 * a bias. Windows lie `stride` apart, and the first starts (side - stride) / 2 places, rounded
 * down, before the corner. So n places give n / stride, rounded up. Beyond its edges an image is
 * mirrored, and a higher map is zero. Other layers work at each place alone, and log p sums their
 * terms over all places. Only the next four functions take windows. */
typedef struct {
    const void *values;
    int64_t n;
    int height, width;
    int is_unpadded; /* if so, windows start at the corner, and only those that fit are used */
} natcore_images;

/* Any of the outputs may be NULL: the last layer's maps [n][rows][columns][units], log_p [n], and
 * its gradient in the images. Scratch for at least one whole image's maps is held at once. */
int natcore_stack_evaluate_images(const natcore_stack *stack, const natcore_images *images,
                                  void *out, double *log_p, void *score, int n_threads);

/* The gradient in the images of log p + sum(grad_output * maps), where grad_output is laid out like
 * the last layer's maps. log_p may be NULL. */
int natcore_stack_backward_images(const natcore_stack *stack, const natcore_images *images,
                                  const void *grad_output, double *log_p, void *score,
                                  int n_threads);

/* The mean over images of |score - target|^2 / 2. For denoising score matching, an image is
 * x + sigma e and its target -e / sigma. gradient may be NULL. */
int natcore_stack_match_images(const natcore_stack *stack, const natcore_images *images,
                               const void *targets, double *loss, void *gradient, int n_threads);

/* Each image's log_p [n], and the gradient of natcore_stack_mean_log_p, which may be NULL. */
int natcore_stack_mean_log_p_images(const natcore_stack *stack, const natcore_images *images,
                                    const double *weights, double *log_p, void *gradient,
                                    int n_threads);

/* ---- Training ---- */

/* Points uniform on a sphere of the given radius, less its last n_hidden coordinates (2 gives the
 * uniform ball), or standard normal if the radius is 0. Sample i depends on seed and first + i. */
typedef struct {
    int n_hidden;
    double radius;
    uint64_t seed, first;
} natcore_noise;

int natcore_draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                       void *out, int n_threads);

/* n samples: the rows of `values` that `index` lists, or the first n if it is NULL. */
typedef struct {
    const void *values;
    const int64_t *index;
    int64_t n;
    int int8; /* the rows are natcore_encode_int8's, in place of the stack's type */
} natcore_samples;

/* Round each sample of x [n][n_inputs] to bytes, with a scale of its own. A row of `out` has
 * NATCORE_INT8_BYTES(n_inputs): each level plus 128, up to a multiple of four, and then the scale,
 * as a float. The levels keep to limits that the 8-bit products rely on, so make them only so. */
#define NATCORE_INT8_BYTES(n_inputs) (((n_inputs) + 3) / 4 * 4 + 4)
int natcore_encode_int8(const float *x, int64_t n, int n_inputs, void *out, int n_threads);

/* A matrix in compressed sparse rows. */
typedef struct {
    int n_rows, n_columns;
    const int *starts; /* [n_rows + 1]: where each row's entries start */
    const int *columns;
    const float *weights;
} natcore_sparse;

/* The last layer's outputs, roughly and with no taper, for a float32 stack. If the first layer is
 * linear or a gain, its products are in 8 bits. Its outputs are then good to a few percent if its
 * inputs are about white. Those are the samples times `preconditioner`, unless that is NULL. */
int natcore_stack_forward_int8(const natcore_stack *stack, const natcore_sparse *preconditioner,
                               const natcore_samples *x, void *out, int n_threads);

typedef struct {
    natcore_noise noise; /* drawn if the noise samples have no values; radius 0 means Gaussian */
    int int8;            /* in float32, 8-bit products in a first linear layer, and in the gradient
                            of any matrix whose sides are at least 32. The samples should be about white. See
                            natcore_has_int8() */
    double thinning;     /* a sample whose residual r is below this enters the filter and pooling
                            gradients with probability r / thinning, reweighted; 0 is exact.
                            A quartet enters the filters' gradient whole or not at all */
    int quartets;        /* each drawn noise sample counts four times, with the signs of quarters of
                            its coordinates changed. All four have the noise's distribution, and
                            are nearly independent for filters that are spread over the quarters */
} natcore_nce_options;

/* Noise-contrastive estimation. result gets the logistic loss summed over data and noise and
 * divided by the number of data, then the error rates on data and on noise at equal odds.
 * gradient may be NULL. */
int natcore_stack_nce(const natcore_stack *stack, const natcore_samples *data,
                      const natcore_samples *noise, const natcore_nce_options *options,
                      double result[3], void *gradient, int n_threads);

typedef enum {
    NATCORE_EUCLIDEAN, /* mean of |score|^2 / 2 + trace of the Hessian */
    NATCORE_SPHERICAL, /* the same along the sphere on which each sample lies */
    NATCORE_DENOISING  /* mean of |score(x + sigma e) + e / sigma|^2 / 2, e standard normal */
} natcore_score_form;

typedef struct {
    natcore_score_form form;
    double sigma;
    uint64_t seed, first; /* of e, as in natcore_noise */
    int int8;             /* as for NCE; used by the denoising form alone, and not for images */
    int image_side;       /* if not 0, denoising samples are square images of this side, up to 1024.
                             Their log p is the sum over all their patches, and the loss covers the
                             pixels that lie in the full number of patches */
} natcore_score_options;

/* The first two forms are exact, and need a linear layer and then a pool, which has the only term.
 * gradient may be NULL. */
int natcore_stack_score_matching(const natcore_stack *stack, const natcore_samples *data,
                                 const natcore_score_options *options, double *loss, void *gradient,
                                 int n_threads);

#define NATCORE_MAX_DRAWS 64

/* Noisy copies of the data, x + sigma e with e standard normal, in pairs that have opposite e.
 * If the noise has a radius, each copy is brought back to the data's sphere. With hidden
 * coordinates, that is the noise's sphere. Without, it is each sample's own, and sigma and the
 * score are measured as if that had the noise's radius. Pair j of sample i has the e of noise
 * sample i * (the number of pairs) + j. */
typedef struct {
    natcore_noise noise;
    double sigma;
    int n_draws;     /* copies of each sample */
    int int8;        /* as for NCE */
    double thinning; /* likewise; used by conditional NCE alone */
} natcore_jitter;

/* Conditional NCE (Ceylan and Gutmann, 2018). result gets the mean over copies y of
 * 2 softplus(log p(y) - log p(x)), then the share of copies that are no less likely than x. */
int natcore_stack_conditional_nce(const natcore_stack *stack, const natcore_samples *data,
                                  const natcore_jitter *jitter, double result[2], void *gradient,
                                  int n_threads);

/* Denoising score matching: the mean over copies of |score - that of the jitter|^2 / 2, both along
 * the sphere if there is one. */
int natcore_stack_denoising(const natcore_stack *stack, const natcore_samples *data,
                            const natcore_jitter *jitter, double *loss, void *gradient,
                            int n_threads);

/* The mean of log p times weights[n], which may be NULL for ones. If the weights are a loss's
 * derivatives in each log p, the gradient is that loss's. With ones, the gradient on data, less
 * that on the model's own samples, is the gradient of the likelihood. */
int natcore_stack_mean_log_p(const natcore_stack *stack, const natcore_samples *data,
                             const double *weights, double *mean, void *gradient, int n_threads);

/* FastICA's sums over samples, with y = filters x: out gets tanh(y) x' [n_filters][n_inputs], then
 * 1 - tanh(y)^2 [n_filters]. */
int natcore_ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                     const natcore_samples *data, int int8, void *out, int n_threads);

typedef struct {
    double step_size, beta1, beta2, epsilon;
    int64_t step; /* from 1 */
    double lower; /* bound on the result, or -INFINITY */
} natcore_adam_options;

/* One Adam step, in place, on arrays of n numbers. */
int natcore_adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
                 const void *gradient, void *first_moment, void *second_moment, void *parameters,
                 int n_threads);

/* ---- The build ---- */

/* "avx512", "avx2", "neon" or "portable": the best that the processor has, up to $NATCORE_ISA. */
const char *natcore_isa(void);
int natcore_has_openmp(void);

/* Whether this processor has instructions for 8-bit products. If not, they give the same integer
 * sums, but more slowly than float32. */
int natcore_has_int8(void);

/* OpenMP's number of threads if the user set that, and otherwise as many as the affinity mask,
 * OMP_PLACES and the limit below allow. Without OpenMP, OMP_PLACES is ignored. */
int natcore_default_threads(void);

/* Give the number of processors that a container's quota pays for; 0, as at the start, is no limit.
 * Call it before any thread uses the library. */
void natcore_limit_default_threads(int n_processors);

#ifdef __cplusplus
}
#endif
#endif

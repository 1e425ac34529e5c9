/* The public functions: check what can be checked, and pick the variant for this processor. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "int8_product.h"
#include "kernels.h"

extern const kernel_table natcore_portable_32, natcore_portable_64, natcore_avx2_32,
    natcore_avx2_64, natcore_avx512_32, natcore_avx512_64, natcore_neon_32, natcore_neon_64;

static const struct {
    const char *name;
    const kernel_table *tables[2];
} variants[] = {
    {"portable", {&natcore_portable_32, &natcore_portable_64}},
#ifdef __x86_64__
    {"avx2", {&natcore_avx2_32, &natcore_avx2_64}},
    {"avx512", {&natcore_avx512_32, &natcore_avx512_64}},
#elif defined(__aarch64__)
    {"neon", {&natcore_neon_32, &natcore_neon_64}},
#endif
};
enum { MAX_IMAGE_SIDE = 1024 };
static int chosen;

extern int8_kernel natcore_int8_portable, natcore_int8_avx2, natcore_int8_avx512, natcore_int8_vnni,
    natcore_int8_neon;
static int8_kernel *chosen_int8;

/* The last of the variants that this processor can run. */
static int find_best_variant(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    const int has_avx512 = __builtin_cpu_supports("avx512f") &&
                           __builtin_cpu_supports("avx512dq") &&
                           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return has_avx512 ? 2 : 1;
#else
    return sizeof variants / sizeof *variants - 1;
#endif
}

/* Its vectors must be as wide as the variant's. */
static int8_kernel *find_int8_kernel(int variant) {
    if (variant == 0) return natcore_int8_portable;
#ifdef __x86_64__
    if (variant == 1) return natcore_int8_avx2;
    return __builtin_cpu_supports("avx512vnni") ? natcore_int8_vnni : natcore_int8_avx512;
#elif defined(__aarch64__) && defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? natcore_int8_neon : natcore_int8_portable;
#elif defined(__ARM_FEATURE_DOTPROD) /* as on every Apple processor */
    return natcore_int8_neon;
#else
    return natcore_int8_portable;
#endif
}

__attribute__((constructor)) static void choose_variant(void) {
    chosen = find_best_variant();
    const char *ceiling = getenv("NATCORE_ISA");
    for (int i = 0; ceiling && i < chosen; i++)
        if (!strcmp(ceiling, variants[i].name)) chosen = i;
    chosen_int8 = find_int8_kernel(chosen);
}

const char *natcore_isa(void) { return variants[chosen].name; }
int natcore_has_int8(void) { return chosen_int8 != natcore_int8_portable; }
void natcore_multiply_int8(const int8_product *p) { chosen_int8(p); }

static const kernel_table *kernels(natcore_dtype dtype) {
    return variants[chosen].tables[dtype == NATCORE_FLOAT64];
}

int natcore_stack_count_sound(const natcore_stack *stack) {
    return kernels(stack->dtype)->count_valid(stack);
}

static int has_valid_layers(const natcore_stack *stack) {
    return stack->n_layers > 0 && stack->n_fixed >= 0 &&
           natcore_stack_count_sound(stack) == stack->n_layers;
}

static int is_kind(const natcore_stack *stack, int layer, const char *kind) {
    return layer < stack->n_layers && !strncmp(stack->layers[layer].kind, kind, NATCORE_NAME_SIZE);
}

/* For samples that are vectors. */
static int is_valid(const natcore_stack *stack) {
    if (!has_valid_layers(stack)) return 0;
    for (int i = 0; i < stack->n_layers; i++)
        if (is_kind(stack, i, "window") || is_kind(stack, i, "blur")) return 0;
    return 1;
}

static int blurs_its_window(const natcore_stack *stack, int blur) {
    return is_kind(stack, blur - 1, "window") &&
           stack->layers[blur].n_outputs == stack->layers[blur - 1].n_inputs;
}

static int all_windows_fit(const natcore_stack *stack, int length) {
    for (int i = 0; i < stack->n_layers; i++) {
        if (!is_kind(stack, i, "window")) continue;
        const int side = stack->layers[i].settings[0];
        const int stride = stack->layers[i].settings[1];
        if (length < side) return 0;
        length = (length - side) / stride + 1;
    }
    return 1;
}

static int can_take_images(const natcore_stack *stack, const natcore_images *images) {
    if (!has_valid_layers(stack) || !is_kind(stack, 0, "window")) return 0;
    for (int i = 0; i < stack->n_layers; i++) {
        const int next_is_linear = is_kind(stack, i + 1, "linear") || is_kind(stack, i + 1, "blur");
        if (is_kind(stack, i, "window") && !next_is_linear) return 0;
        if (is_kind(stack, i, "blur") && !blurs_its_window(stack, i)) return 0;
    }
    const int shorter_side = images->height < images->width ? images->height : images->width;
    if (images->is_unpadded && !all_windows_fit(stack, shorter_side)) return 0;
    return images->values && images->n > 0 && shorter_side > 0;
}

static int can_take_samples(const natcore_stack *stack, const natcore_samples *data) {
    return is_valid(stack) && data->values && data->n > 0;
}

static int is_valid_jitter(const natcore_jitter *jitter) {
    return jitter->sigma > 0 && jitter->noise.n_hidden >= 0 && jitter->noise.radius >= 0 &&
           jitter->n_draws > 0 && jitter->n_draws <= NATCORE_MAX_DRAWS;
}

int natcore_stack_evaluate(const natcore_stack *stack, const void *x, int64_t n,
                           const void *grad_output, void *out, void *log_p, void *score,
                           int n_threads) {
    if (!is_valid(stack)) return NATCORE_INVALID;
    return kernels(stack->dtype)->evaluate(stack, x, n, grad_output, out, log_p, score, n_threads);
}

static int is_valid_sparse(const natcore_sparse *sparse) {
    if (sparse->n_columns < 1 || sparse->starts[0] != 0) return 0;
    for (int row = 0; row < sparse->n_rows; row++)
        if (sparse->starts[row + 1] < sparse->starts[row]) return 0;
    for (int k = 0; k < sparse->starts[sparse->n_rows]; k++)
        if (sparse->columns[k] < 0 || sparse->columns[k] >= sparse->n_columns) return 0;
    return 1;
}

int natcore_stack_forward_int8(const natcore_stack *stack, const natcore_sparse *preconditioner,
                               const natcore_samples *x, void *out, int n_threads) {
    if (!can_take_samples(stack, x) || stack->dtype != NATCORE_FLOAT32) return NATCORE_INVALID;
    if (preconditioner && preconditioner->n_rows != stack->layers[0].n_inputs)
        return NATCORE_INVALID;
    if (preconditioner && !is_valid_sparse(preconditioner)) return NATCORE_INVALID;
    return kernels(stack->dtype)->forward_int8(stack, preconditioner, x, out, n_threads);
}

int natcore_encode_int8(const float *x, int64_t n, int n_inputs, void *out, int n_threads) {
    if (n_inputs < 1) return NATCORE_INVALID;
    return kernels(NATCORE_FLOAT32)->encode_int8(x, n, n_inputs, out, n_threads);
}

static int are_valid_windows(const natcore_windows *w, int n_inputs) {
    const int fits = w->window_frames >= 1 && w->window_frames <= w->n_frames &&
                     w->window_height >= 1 && w->window_height <= w->height &&
                     w->window_width >= 1 && w->window_width <= w->width;
    const double n_values =
        (double)w->window_frames * w->window_height * w->window_width * w->n_channels;
    return fits && n_values == n_inputs && w->row_stride >= 1 && w->column_stride >= 1;
}

int natcore_stack_feature_maps(const natcore_stack *stack, const natcore_windows *windows,
                               const void *image, void *out, int n_threads) {
    if (!is_valid(stack) || !are_valid_windows(windows, stack->layers[0].n_inputs))
        return NATCORE_INVALID;
    return kernels(stack->dtype)->feature_maps(stack, windows, image, out, n_threads);
}

int natcore_stack_gabor_grid(const natcore_stack *stack, const natcore_gabors *gabors, void *out,
                             int n_threads) {
    if (!is_valid(stack) || !(gabors->sigma > 0) || gabors->height < 1 ||
        (int64_t)gabors->height * gabors->width != stack->layers[0].n_inputs)
        return NATCORE_INVALID;
    return kernels(stack->dtype)->gabor_grid(stack, gabors, out, n_threads);
}

int natcore_stack_image_score(const natcore_stack *stack, const void *image, int height, int width,
                              int size, void *out, int n_threads) {
    if (!is_valid(stack) || size < 1 || (int64_t)size * size != stack->layers[0].n_inputs ||
        height < size || width < size)
        return NATCORE_INVALID;
    return kernels(stack->dtype)->image_score(stack, image, height, width, size, out, n_threads);
}

int natcore_stack_evaluate_images(const natcore_stack *stack, const natcore_images *images,
                                  void *out, double *log_p, void *score, int n_threads) {
    if (!can_take_images(stack, images)) return NATCORE_INVALID;
    return kernels(stack->dtype)->evaluate_images(stack, images, out, log_p, score, n_threads);
}

int natcore_stack_backward_images(const natcore_stack *stack, const natcore_images *images,
                                  const void *grad_output, double *log_p, void *score,
                                  int n_threads) {
    if (!can_take_images(stack, images) || !grad_output || !score) return NATCORE_INVALID;
    return kernels(stack->dtype)
        ->backward_images(stack, images, grad_output, log_p, score, n_threads);
}

int natcore_stack_match_images(const natcore_stack *stack, const natcore_images *images,
                               const void *targets, double *loss, void *gradient, int n_threads) {
    if (!can_take_images(stack, images) || !targets) return NATCORE_INVALID;
    return kernels(stack->dtype)->match_images(stack, images, targets, loss, gradient, n_threads);
}

int natcore_stack_mean_log_p_images(const natcore_stack *stack, const natcore_images *images,
                                    const double *weights, double *log_p, void *gradient,
                                    int n_threads) {
    if (!can_take_images(stack, images) || !log_p) return NATCORE_INVALID;
    return kernels(stack->dtype)
        ->mean_log_p_images(stack, images, weights, log_p, gradient, n_threads);
}

int natcore_stack_nce(const natcore_stack *stack, const natcore_samples *data,
                      const natcore_samples *noise, const natcore_nce_options *options,
                      double result[3], void *gradient, int n_threads) {
    if (!can_take_samples(stack, data) || noise->n < 1 || options->noise.n_hidden < 0)
        return NATCORE_INVALID;
    return kernels(stack->dtype)->nce(stack, data, noise, options, result, gradient, n_threads);
}

int natcore_stack_conditional_nce(const natcore_stack *stack, const natcore_samples *data,
                                  const natcore_jitter *jitter, double result[2], void *gradient,
                                  int n_threads) {
    if (!can_take_samples(stack, data) || !is_valid_jitter(jitter)) return NATCORE_INVALID;
    return kernels(stack->dtype)->conditional_nce(stack, data, jitter, result, gradient, n_threads);
}

int natcore_stack_denoising(const natcore_stack *stack, const natcore_samples *data,
                            const natcore_jitter *jitter, double *loss, void *gradient,
                            int n_threads) {
    if (!can_take_samples(stack, data) || !is_valid_jitter(jitter)) return NATCORE_INVALID;
    return kernels(stack->dtype)->denoising(stack, data, jitter, loss, gradient, n_threads);
}

static int can_denoise_images(const natcore_stack *stack, const natcore_score_options *options) {
    const int n_inputs = stack->layers[0].n_inputs;
    const int64_t size = lround(sqrt(n_inputs));
    return options->form == NATCORE_DENOISING && options->sigma > 0 && size * size == n_inputs &&
           options->image_side >= 2 * size - 1 && options->image_side <= MAX_IMAGE_SIDE;
}

int natcore_stack_score_matching(const natcore_stack *stack, const natcore_samples *data,
                                 const natcore_score_options *options, double *loss, void *gradient,
                                 int n_threads) {
    if (!can_take_samples(stack, data)) return NATCORE_INVALID;
    const kernel_table *table = kernels(stack->dtype);
    if (options->image_side) {
        if (!can_denoise_images(stack, options)) return NATCORE_INVALID;
        return table->image_denoising(stack, data, options, loss, gradient, n_threads);
    }
    if (options->form != NATCORE_DENOISING)
        return table->exact_matching(stack, data, options, loss, gradient, n_threads);
    const natcore_jitter jitter = {.noise = {.seed = options->seed, .first = options->first},
                                   .sigma = options->sigma,
                                   .n_draws = 1,
                                   .int8 = options->int8};
    return natcore_stack_denoising(stack, data, &jitter, loss, gradient, n_threads);
}

int natcore_stack_mean_log_p(const natcore_stack *stack, const natcore_samples *data,
                             const double *weights, double *mean, void *gradient, int n_threads) {
    if (!can_take_samples(stack, data)) return NATCORE_INVALID;
    return kernels(stack->dtype)->mean_log_p(stack, data, weights, mean, gradient, n_threads);
}

int natcore_draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                       void *out, int n_threads) {
    if (n_inputs < 1 || noise->n_hidden < 0) return NATCORE_INVALID;
    return kernels(dtype)->draw_noise(dtype, noise, n, n_inputs, out, n_threads);
}

int natcore_ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                     const natcore_samples *data, int int8, void *out, int n_threads) {
    if (n_filters < 1 || n_inputs < 1 || data->n < 1) return NATCORE_INVALID;
    return kernels(dtype)->ica_sums(dtype, filters, n_filters, n_inputs, data, int8, out,
                                    n_threads);
}

int natcore_adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
                 const void *gradient, void *first_moment, void *second_moment, void *parameters,
                 int n_threads) {
    if (options->step < 1) return NATCORE_INVALID;
    return kernels(dtype)->adam(dtype, options, n, gradient, first_moment, second_moment,
                                parameters, n_threads);
}

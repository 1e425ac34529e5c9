/* The public functions: check what can be checked, and pick the variant for this processor. */
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "kernels.h"

extern const kernel_table natcore_portable_32, natcore_portable_64, natcore_avx2_32,
    natcore_avx2_64, natcore_avx512_32, natcore_avx512_64;

static const struct {
    const char *name;
    const kernel_table *tables[2];
} variants[] = {
    {"portable", {&natcore_portable_32, &natcore_portable_64}},
#ifdef __x86_64__
    {"avx2", {&natcore_avx2_32, &natcore_avx2_64}},
    {"avx512", {&natcore_avx512_32, &natcore_avx512_64}},
#endif
};
enum { CPUID_AVX512_BFLOAT16 = 1 << 5 };
static int chosen, has_bfloat16;

__attribute__((constructor)) static void choose_variant(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) chosen = 1;
    if (chosen && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        chosen = 2;
    const char *ceiling = getenv("NATCORE_ISA");
    for (int i = 0; ceiling && i < chosen; i++)
        if (!strcmp(ceiling, variants[i].name)) chosen = i;
#ifdef COMPILER_HAS_BFLOAT16
    /* Not every compiler that has the instructions can ask for them by name. */
    unsigned features, unused;
    if (chosen == 2 && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused))
        has_bfloat16 = (features & CPUID_AVX512_BFLOAT16) != 0;
#endif
#endif
}

const char *natcore_isa(void) { return variants[chosen].name; }
int natcore_has_bfloat16(void) { return has_bfloat16; }

static const kernel_table *kernels(natcore_dtype dtype) {
    return variants[chosen].tables[dtype == NATCORE_FLOAT64];
}

static int reaches(const natcore_network *network, natcore_layer layer) {
    const natcore_gain *first = &network->layer1, *third = &network->layer3;
    if (first->n_inputs < 1 || first->n_outputs < 1 || (unsigned)layer > NATCORE_Y3) return 0;
    if (layer >= NATCORE_Y2 && network->n_pools < 1) return 0;
    return layer < NATCORE_DRIVE3 || (third->n_outputs > 0 && third->dtype == first->dtype &&
                                      third->n_inputs == network->n_pools);
}

static int is_sound(const natcore_block *block) {
    int n = block->n_coefficients;
    if (block->n_inputs < 1 || block->n_filters < 1 || block->n_units < 1) return 0;
    if (!block->pooling && block->n_units != block->n_filters) return 0;
    if (block->phi == NATCORE_SPLINE)
        return n >= 1 && n <= NATCORE_MAX_KNOTS && block->knot_spacing > 0;
    return (unsigned)block->phi < NATCORE_SPLINE && n == (block->phi != NATCORE_ROOT);
}

int natcore_gain_control(const natcore_gain *gain, const void *x, int64_t n, void *out,
                         int n_threads) {
    natcore_network network = {.layer1 = *gain};
    return natcore_forward(&network, NATCORE_Y1, x, n, out, n_threads);
}

int natcore_forward(const natcore_network *network, natcore_layer layer, const void *x, int64_t n,
                    void *out, int n_threads) {
    if (!reaches(network, layer)) return NATCORE_INVALID;
    return kernels(network->layer1.dtype)->forward(network, layer, x, n, out, n_threads);
}

int natcore_gabor_grid(const natcore_network *network, natcore_layer layer,
                       const natcore_gabors *gabors, void *out, int n_threads) {
    if (!reaches(network, layer) || network->layer1.mean || !(gabors->sigma > 0) ||
        gabors->height < 1 || (int64_t)gabors->height * gabors->width != network->layer1.n_inputs)
        return NATCORE_INVALID;
    return kernels(network->layer1.dtype)->gabor_grid(network, layer, gabors, out, n_threads);
}

int natcore_evaluate(const natcore_block *block, const void *x, int64_t n, const void *pull,
                     void *t, void *log_p, void *score, int n_threads) {
    if (!is_sound(block)) return NATCORE_INVALID;
    return kernels(block->dtype)->evaluate(block, x, n, pull, t, log_p, score, n_threads);
}

int natcore_image_score(const natcore_block *block, const void *image, int height, int width,
                        int size, void *out, int n_threads) {
    if (!is_sound(block) || size < 1 || (int64_t)size * size != block->n_inputs || height < size ||
        width < size)
        return NATCORE_INVALID;
    return kernels(block->dtype)->image_score(block, image, height, width, size, out, n_threads);
}

int natcore_draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                       void *out, int n_threads) {
    if (n_inputs < 1 || noise->n_hidden < 0) return NATCORE_INVALID;
    return kernels(dtype)->draw_noise(dtype, noise, n, n_inputs, out, n_threads);
}

int natcore_nce(const natcore_block *block, const natcore_samples *data,
                const natcore_samples *noise, const natcore_nce_options *options, double result[3],
                void *gradient, int n_threads) {
    if (!is_sound(block) || !data->values || data->n < 1 || noise->n < 1 ||
        options->noise.n_hidden < 0)
        return NATCORE_INVALID;
    return kernels(block->dtype)->nce(block, data, noise, options, result, gradient, n_threads);
}

int natcore_score_matching(const natcore_block *block, const natcore_samples *data,
                           const natcore_score_options *options, double *loss, void *gradient,
                           int n_threads) {
    if (!is_sound(block) || !block->pooling || data->n < 1 ||
        (options->form == NATCORE_DENOISING && !(options->sigma > 0)))
        return NATCORE_INVALID;
    return kernels(block->dtype)->score_matching(block, data, options, loss, gradient, n_threads);
}

int natcore_ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                     const natcore_samples *data, int bfloat16, void *out, int n_threads) {
    if (n_filters < 1 || n_inputs < 1 || data->n < 1) return NATCORE_INVALID;
    return kernels(dtype)->ica_sums(dtype, filters, n_filters, n_inputs, data, bfloat16, out,
                                    n_threads);
}

int natcore_adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
                 const void *gradient, void *first_moment, void *second_moment, void *parameters,
                 int n_threads) {
    if (options->step < 1) return NATCORE_INVALID;
    return kernels(dtype)->adam(dtype, options, n, gradient, first_moment, second_moment,
                                parameters, n_threads);
}

/* run_kernel JOB STACK SAMPLES OUT [NAME VALUE]...
 *
 * Runs one kernel on an exported stack and a file of samples, for test_cross_compiled.py. Its
 * array goes to OUT. It prints the instruction set, and then any loss. Absent settings are 0. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "natcore.h"

enum { MOST_BYTES = 1 << 24, FIRST_SETTING = 5 };

static char **settings;

static double setting(const char *name) {
    for (char **pair = settings; pair[0] && pair[1]; pair += 2)
        if (!strcmp(pair[0], name)) return atof(pair[1]);
    return 0;
}

static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file) exit(EXIT_FAILURE);
    char *bytes = malloc(MOST_BYTES);
    *size = fread(bytes, 1, MOST_BYTES, file);
    fclose(file);
    return bytes;
}

static natcore_noise noise_setting(void) {
    return (natcore_noise){.n_hidden = setting("n_hidden"),
                           .radius = setting("radius"),
                           .seed = setting("seed"),
                           .first = setting("first")};
}

static int run_objective(const char *job, const natcore_stack *stack, const natcore_samples *data,
                         double *loss, void *gradient, int n_threads) {
    const natcore_noise noise = noise_setting();
    const natcore_jitter jitter = {
        .noise = noise, .sigma = setting("sigma"), .n_draws = setting("n_draws")};
    if (!strcmp(job, "nce")) {
        const natcore_samples drawn = {.n = setting("n_noise")};
        const natcore_nce_options options = {
            .noise = noise, .thinning = setting("thinning"), .quartets = setting("quartets")};
        return natcore_stack_nce(stack, data, &drawn, &options, loss, gradient, n_threads);
    }
    if (!strcmp(job, "matching")) {
        const natcore_score_options options = {.form = setting("form"),
                                               .sigma = jitter.sigma,
                                               .seed = noise.seed,
                                               .first = noise.first,
                                               .image_side = setting("image_side")};
        return natcore_stack_score_matching(stack, data, &options, loss, gradient, n_threads);
    }
    if (!strcmp(job, "conditional"))
        return natcore_stack_conditional_nce(stack, data, &jitter, loss, gradient, n_threads);
    if (!strcmp(job, "denoising"))
        return natcore_stack_denoising(stack, data, &jitter, loss, gradient, n_threads);
    if (!strcmp(job, "mean"))
        return natcore_stack_mean_log_p(stack, data, NULL, loss, gradient, n_threads);
    return NATCORE_INVALID;
}

static int run_one_gabor(const natcore_stack *stack, void *out, int n_threads) {
    const double center = setting("center");
    const double orientation = setting("orientation");
    const double phase = setting("phase");
    const natcore_gabors gabors = {.height = setting("side"),
                                   .width = setting("side"),
                                   .frequency = setting("frequency"),
                                   .sigma = setting("sigma"),
                                   .n_rows = 1,
                                   .n_columns = 1,
                                   .n_orientations = 1,
                                   .n_phases = 1,
                                   .rows = &center,
                                   .columns = &center,
                                   .orientations = &orientation,
                                   .phases = &phase};
    return natcore_stack_gabor_grid(stack, &gabors, out, n_threads);
}

/* The samples are one square gray image. */
static int run_maps(const natcore_stack *stack, const char *image, void *out, int n_threads) {
    const natcore_windows windows = {.n_frames = 1,
                                     .height = setting("n"),
                                     .width = setting("n"),
                                     .n_channels = 1,
                                     .window_frames = 1,
                                     .window_height = setting("side"),
                                     .window_width = setting("side"),
                                     .row_stride = 1,
                                     .column_stride = 1};
    return natcore_stack_feature_maps(stack, &windows, image, out, n_threads);
}

/* The samples are the parameters, the gradient and both moments, each n long. */
static int run_adam(natcore_dtype dtype, char *arrays, int64_t n, size_t item_size, void *out,
                    int n_threads) {
    const natcore_adam_options options = {.step_size = setting("step_size"),
                                          .beta1 = setting("beta1"),
                                          .beta2 = setting("beta2"),
                                          .step = 1,
                                          .lower = setting("lower")};
    const size_t size = n * item_size;
    memcpy(out, arrays, size);
    return natcore_adam(dtype, &options, n, arrays + size, arrays + 2 * size, arrays + 3 * size,
                        out, n_threads);
}

/* The samples are one square image, which is its own target. */
static int run_convolution(const char *job, const natcore_stack *stack, const void *x, double *loss,
                           void *out, int n_threads) {
    const natcore_images image = {
        .values = x, .n = 1, .height = setting("n"), .width = setting("n")};
    if (!strcmp(job, "whole_score"))
        return natcore_stack_evaluate_images(stack, &image, NULL, loss, out, n_threads);
    return natcore_stack_match_images(stack, &image, x, loss, out, n_threads);
}

static int run(const char *job, const natcore_stack *stack, char *x, size_t item_size, double *loss,
               void *out) {
    const int n_threads = setting("threads");
    const int side = setting("side");
    const natcore_samples data = {.values = x, .n = setting("n")};
    const natcore_array filters = stack->layers[0].arrays[0];
    const natcore_noise noise = noise_setting();
    if (!strcmp(job, "outputs"))
        return natcore_stack_evaluate(stack, x, data.n, NULL, out, NULL, NULL, n_threads);
    if (!strcmp(job, "log_p"))
        return natcore_stack_evaluate(stack, x, data.n, NULL, NULL, out, NULL, n_threads);
    if (!strcmp(job, "score"))
        return natcore_stack_evaluate(stack, x, data.n, NULL, NULL, NULL, out, n_threads);
    if (!strcmp(job, "int8")) {
        *loss = natcore_has_int8();
        return natcore_stack_forward_int8(stack, NULL, &data, out, n_threads);
    }
    if (!strcmp(job, "image_score"))
        return natcore_stack_image_score(stack, x, data.n, data.n, side, out, n_threads);
    if (!strcmp(job, "noise"))
        return natcore_draw_noise(stack->dtype, &noise, data.n, filters.n_columns, out, n_threads);
    if (!strcmp(job, "ica"))
        return natcore_ica_sums(stack->dtype, filters.values, filters.n_rows, filters.n_columns,
                                &data, setting("int8"), out, n_threads);
    if (!strcmp(job, "maps")) return run_maps(stack, x, out, n_threads);
    if (!strcmp(job, "whole_score") || !strcmp(job, "whole_match"))
        return run_convolution(job, stack, x, loss, out, n_threads);
    if (!strcmp(job, "gabor")) return run_one_gabor(stack, out, n_threads);
    if (!strcmp(job, "adam")) return run_adam(stack->dtype, x, data.n, item_size, out, n_threads);
    return run_objective(job, stack, &data, loss, out, n_threads);
}

int main(int argc, char **argv) {
    if (argc < FIRST_SETTING) return EXIT_FAILURE;
    settings = argv + FIRST_SETTING;
    size_t size;
    natcore_stack stack;
    const char *exported = read_file(argv[2], &size);
    if (natcore_stack_view(exported, size, &stack)) return EXIT_FAILURE;
    char *samples = read_file(argv[3], &size);

    const size_t item_size = stack.dtype == NATCORE_FLOAT64 ? sizeof(double) : sizeof(float);
    const size_t n_out = setting("n_out");
    void *out = calloc(n_out, item_size);
    double loss[3] = {0};
    if (run(argv[1], &stack, samples, item_size, loss, out)) return EXIT_FAILURE;

    FILE *file = fopen(argv[4], "wb");
    if (!file || fwrite(out, item_size, n_out, file) != n_out || fclose(file)) return EXIT_FAILURE;
    printf("%s %.17g\n", natcore_isa(), loss[0]);
    return EXIT_SUCCESS;
}

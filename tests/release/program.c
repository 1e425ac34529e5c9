/* program NETWORK: call every function of the release's header, in the exported network's type,
 * and print a labelled line of numbers for each result. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "released_natcore.h"

enum { N = 70, SIDE = 4, INPUTS = SIDE * SIDE, FILTERS = 9, POOLS = 5, SLOPES = 4, IMAGE = 9 };
enum { GRADIENT = FILTERS * INPUTS + POOLS * FILTERS + POOLS * SLOPES + 1 };
enum { ROOM = 1 << 16, MARGIN = 256, THREADS = 1 };

static natcore_dtype dtype;

#define CHECK(call) check(call, #call)
static void check(int status, const char *call) {
    if (status == NATCORE_OK) return;
    fprintf(stderr, "status %d from %s\n", status, call);
    exit(1);
}

/* A copy of a structure with rubbish after it, so that a library which expects more goes wrong. */
#define FENCED(value) fenced(&(value), sizeof(value))
static void *fenced(const void *value, size_t size) {
    void *copy = memset(malloc(size + MARGIN), 0x5a, size + MARGIN);
    return memcpy(copy, value, size);
}

static void *zeros(void) { return calloc(ROOM, sizeof(double)); }

static void *uniform(int count, double low, double high) {
    static uint32_t state = 1;
    void *values = zeros();
    for (int i = 0; i < count; i++) {
        state = state * 1664525u + 1013904223u;
        double value = low + (high - low) * (state / 4294967296.0);
        if (dtype == NATCORE_FLOAT32)
            ((float *)values)[i] = (float)value;
        else
            ((double *)values)[i] = value;
    }
    return values;
}

static void show_as(natcore_dtype type, const char *label, const void *values, int count) {
    const float *singles = values;
    const double *doubles = values;
    printf("%s:", label);
    for (int i = 0; i < count; i++)
        printf(" %.17g", type == NATCORE_FLOAT32 ? singles[i] : doubles[i]);
    printf("\n");
}

static void show(const char *label, const void *values, int count) {
    show_as(dtype, label, values, count);
}

static const natcore_network *open_network(const char *path) {
    void *bytes = zeros();
    FILE *file = fopen(path, "rb");
    CHECK(!file);
    size_t size = fread(bytes, 1, ROOM * sizeof(double), file);
    fclose(file);
    natcore_network blank = {0}, *network = FENCED(blank);
    CHECK(natcore_network_view(bytes, size - 1, network) != NATCORE_INVALID);
    CHECK(natcore_network_view(bytes, size, network));
    const unsigned char *after = (const unsigned char *)(network + 1);
    for (int i = 0; i < MARGIN; i++) CHECK(after[i] != 0x5a);
    return network;
}

static void forward_pass(const natcore_network *network) {
    int n_filters = network->layer1.n_outputs, n_outputs = network->layer3.n_outputs;
    void *x = uniform(N * network->layer1.n_inputs, 0, 1), *out = zeros();
    CHECK(natcore_gain_control(FENCED(network->layer1), x, N, out, THREADS));
    show("gain_control", out, N * n_filters);
    CHECK(natcore_forward(network, NATCORE_Y1, x, N, out, THREADS));
    show("y1", out, N * n_filters);
    CHECK(natcore_forward(network, NATCORE_Y2, x, N, out, 0));
    show("y2", out, N * network->n_pools);
    if (!n_outputs) return;
    CHECK(natcore_forward(network, NATCORE_DRIVE3, x, N, out, THREADS));
    show("drive3", out, N * n_outputs);
    CHECK(natcore_forward(network, NATCORE_Y3, x, N, out, THREADS));
    show("y3", out, N * n_outputs);

    double places[] = {2, 4.5}, angles[] = {0, 1, 2.5};
    natcore_gabors gabors = {8, 8, 0.2, 2, 2, 1, 3, 2, places, places, angles, angles};
    CHECK(natcore_gabor_grid(network, NATCORE_DRIVE3, FENCED(gabors), out, THREADS));
    show("gabor_grid", out, 2 * 1 * 3 * 2 * n_outputs);
}

static void densities(natcore_block block, const void *x) {
    void *t = zeros(), *log_p = zeros(), *score = zeros(), *pull = uniform(N * POOLS, -1, 1);
    CHECK(natcore_evaluate(FENCED(block), x, N, pull, t, log_p, score, THREADS));
    show("t", t, N * POOLS);
    show("log_p", log_p, N);
    show("score", score, N * INPUTS);

    void *out = zeros();
    CHECK(natcore_image_score(FENCED(block), x, 7, IMAGE, SIDE, out, THREADS));
    show("image_score", out, 7 * IMAGE);

    natcore_phi kinds[] = {NATCORE_THRESHOLD, NATCORE_ROOT, NATCORE_LOG};
    const char *names[] = {"threshold", "root", "log"};
    for (int i = 0; i < 3; i++) {
        block.phi = kinds[i];
        block.n_coefficients = kinds[i] != NATCORE_ROOT;
        CHECK(natcore_evaluate(FENCED(block), x, N, NULL, NULL, log_p, NULL, THREADS));
        show(names[i], log_p, N);
    }
}

static void contrast(natcore_block block, natcore_samples data) {
    natcore_noise noise = {2, 3.0, 7, 100};
    void *drawn = zeros(), *gradient = zeros();
    CHECK(natcore_draw_noise(dtype, FENCED(noise), N, INPUTS, drawn, THREADS));
    show("draw_noise", drawn, N * INPUTS);

    natcore_samples fresh = {NULL, NULL, 128, 0};
    natcore_nce_options options = {noise, 0, 0.0, 1};
    double result[3];
    CHECK(natcore_nce(FENCED(block), FENCED(data), FENCED(fresh), FENCED(options), result, gradient,
                      THREADS));
    show_as(NATCORE_FLOAT64, "nce", result, 3);
    show("nce gradient", gradient, GRADIENT);
}

static void match_scores(const char *label, natcore_block block, natcore_samples data,
                         natcore_score_options options) {
    void *gradient = zeros();
    double loss;
    CHECK(natcore_score_matching(FENCED(block), FENCED(data), FENCED(options), &loss, gradient,
                                 THREADS));
    show_as(NATCORE_FLOAT64, label, &loss, 1);
    printf("gradient of ");
    show(label, gradient, GRADIENT);
}

static void training(natcore_block block, const void *x) {
    int64_t index[] = {5, 0, 69, 5, 33};
    natcore_samples all = {x, NULL, N, 0}, some = {x, index, 5, 0}, images = {x, NULL, 3, 0};
    contrast(block, all);
    match_scores("euclidean", block, some, (natcore_score_options){.form = NATCORE_EUCLIDEAN});
    match_scores("spherical", block, all, (natcore_score_options){.form = NATCORE_SPHERICAL});
    match_scores("denoising", block, images,
                 (natcore_score_options){NATCORE_DENOISING, 0.3, 7, 100, 0, IMAGE});

    void *sums = zeros();
    CHECK(natcore_ica_sums(dtype, block.filters, FILTERS, INPUTS, FENCED(all), 0, sums, THREADS));
    show("ica_sums", sums, FILTERS * INPUTS + FILTERS);

    natcore_adam_options adam = {0.1, 0.9, 0.99, 1e-3, 3, -0.5};
    void *first = uniform(N, -1, 1), *second = uniform(N, 0, 1), *parameters = uniform(N, -1, 1);
    CHECK(natcore_adam(dtype, FENCED(adam), N, x, first, second, parameters, THREADS));
    show("adam", parameters, N);
}

int main(int argc, char **argv) {
    CHECK(argc != 2);
    CHECK(!natcore_isa()[0] || natcore_default_threads() < 1);
    CHECK(natcore_has_bfloat16() < 0 || natcore_has_openmp() < 0);
    const natcore_network *network = open_network(argv[1]);
    dtype = network->layer1.dtype;
    forward_pass(network);

    void *x = uniform(N * INPUTS, -1.5, 1.5);
    void *filters = uniform(FILTERS * INPUTS, -0.5, 0.5);
    void *pooling = uniform(POOLS * FILTERS, 0, 0.5);
    void *slopes = uniform(POOLS * SLOPES, -1, 1);
    natcore_block block = {dtype,   INPUTS,  FILTERS, POOLS, SLOPES, NATCORE_SPLINE,
                           filters, pooling, slopes,  0.5,   -0.3};
    densities(block, x);
    training(block, x);
    return 0;
}

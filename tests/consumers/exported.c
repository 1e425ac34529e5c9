/* exported show MODEL             print the layers' names, then log p of some fixed samples
 * exported layers MODEL SAMPLES   print each layer's outputs for raw samples of the model's type
 * exported promises MODEL         check what natcore.h promises and Python never asks for
 * exported damage MODEL           cut and alter the file in many ways, and run whatever is accepted
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "natcore.h"

enum { N_SAMPLES = 3, MOST_BYTES = 1 << 20, SERIAL = 1 };

static void require(int is_true, const char *what, size_t at) {
    if (is_true) return;
    fprintf(stderr, "%s, at byte %zu\n", what, at);
    exit(1);
}

/* Each array is just as large as it must be, so that AddressSanitizer sees any overrun. */
static void *exact_copy(const void *bytes, size_t size) {
    return memcpy(malloc(size ? size : 1), bytes, size);
}

/* Number i of the samples is 1 / (1 + i). */
static int find_log_p(const natcore_stack *stack, double log_p[N_SAMPLES]) {
    const int is_double = stack->dtype == NATCORE_FLOAT64;
    const size_t item_size = is_double ? sizeof(double) : sizeof(float);
    const size_t n_values = (size_t)N_SAMPLES * stack->layers[0].n_inputs;
    void *x = malloc(n_values * item_size);
    void *score = malloc(n_values * item_size);
    void *found = calloc(N_SAMPLES, item_size);
    for (size_t i = 0; i < n_values; i++)
        if (is_double)
            ((double *)x)[i] = 1. / (1 + i);
        else
            ((float *)x)[i] = 1. / (1 + i);
    const int status =
        natcore_stack_evaluate(stack, x, N_SAMPLES, NULL, NULL, found, score, SERIAL);
    for (int i = 0; i < N_SAMPLES; i++)
        log_p[i] = is_double ? ((double *)found)[i] : ((float *)found)[i];
    free(found);
    free(score);
    free(x);
    return status;
}

static void show(const char *bytes, size_t size) {
    natcore_stack stack;
    double log_p[N_SAMPLES];
    require(!natcore_stack_view(bytes, size, &stack), "a valid file was refused", 0);
    require(!find_log_p(&stack, log_p), "a valid file did not run", 0);
    for (int i = 0; i < stack.n_layers; i++) printf("%s ", stack.layers[i].name);
    for (int i = 0; i < N_SAMPLES; i++) printf("\n%.17g", log_p[i]);
}

static void show_layers(const char *bytes, size_t size, const void *x, size_t x_size) {
    natcore_stack stack;
    require(!natcore_stack_view(bytes, size, &stack), "a valid file was refused", 0);
    const int is_double = stack.dtype == NATCORE_FLOAT64;
    const size_t item_size = is_double ? sizeof(double) : sizeof(float);
    const size_t n = x_size / item_size / stack.layers[0].n_inputs;
    for (; stack.n_layers > 0; stack.n_layers--) {
        const natcore_stack_layer *last = &stack.layers[stack.n_layers - 1];
        void *out = malloc(n * last->n_outputs * item_size);
        const int status = natcore_stack_evaluate(&stack, x, n, NULL, out, NULL, NULL, SERIAL);
        require(!status, "a valid file did not run", 0);
        printf("%s:", last->name);
        for (size_t i = 0; i < n * last->n_outputs; i++)
            printf(" %.17g", is_double ? ((double *)out)[i] : ((float *)out)[i]);
        printf("\n");
        free(out);
    }
}

/* For a float32 model of SIDE x SIDE patches. */
static void check_promises(const char *bytes, size_t size) {
    enum { SIDE = 6, WIDTH = 2 * SIDE, N_PIXELS = SIDE * WIDTH };
    natcore_stack stack;
    float image[N_PIXELS], once[N_PIXELS] = {0}, added[N_PIXELS];
    require(!natcore_stack_view(bytes, size, &stack), "a valid file was refused", 0);
    for (int i = 0; i < N_PIXELS; i++) {
        image[i] = i * i % 17 / 17.f;
        added[i] = 1;
    }
    int status = natcore_stack_image_score(&stack, image, SIDE, WIDTH, SIDE, once, SERIAL);
    status |= natcore_stack_image_score(&stack, image, SIDE, WIDTH, SIDE, added, SERIAL);
    for (int i = 0; i < N_PIXELS; i++)
        require(!status && added[i] == 1 + once[i], "an image's score was not added", 0);

    const natcore_samples data = {.values = image, .n = 2};
    const natcore_score_options options = {
        .form = NATCORE_DENOISING, .sigma = 0.3, .seed = 7, .first = 100};
    const natcore_jitter jitter = {.noise = {.seed = 7, .first = 100}, .sigma = 0.3, .n_draws = 1};
    double by_form, by_jitter;
    status = natcore_stack_score_matching(&stack, &data, &options, &by_form, NULL, SERIAL);
    status |= natcore_stack_denoising(&stack, &data, &jitter, &by_jitter, NULL, SERIAL);
    require(!status && by_form == by_jitter, "the two ways to denoise differ", 0);
}

static int is_accepted(const char *bytes, size_t size, size_t at) {
    natcore_stack stack;
    double log_p[N_SAMPLES];
    void *copy = exact_copy(bytes, size);
    const int status = natcore_stack_view(copy, size, &stack);
    if (!status) require(!find_log_p(&stack, log_p), "an accepted file did not run", at);
    free(copy);
    return !status;
}

static void damage(char *bytes, size_t size) {
    for (size_t end = 0; end <= size + sizeof(double); end++)
        require(is_accepted(bytes, end, end) == (end == size), "a wrong length was accepted", end);

    for (size_t at = 0; at < size; at += sizeof(int32_t)) {
        int32_t old;
        memcpy(&old, bytes + at, sizeof old);
        const uint32_t changes[] = {0, 1, 2, old - 1u, old + 1u, 1 << 20, INT32_MAX, 1u << 31, ~0u};
        for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
            memcpy(bytes + at, &changes[i], sizeof old);
            is_accepted(bytes, size, at);
        }
        memcpy(bytes + at, &old, sizeof old);
    }

    natcore_stack stack;
    const size_t shift = sizeof(float);
    memmove(bytes + shift, bytes, size);
    require(natcore_stack_view(bytes + shift, size, &stack), "a misaligned file was accepted", 0);
}

static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    require(file != NULL, "there is no file", 0);
    char *bytes = calloc(MOST_BYTES + sizeof(double), 1);
    *size = fread(bytes, 1, MOST_BYTES, file);
    fclose(file);
    return bytes;
}

int main(int argc, char **argv) {
    require(argc >= 3, "there are too few arguments", 0);
    size_t size, samples_size = 0;
    char *bytes = read_file(argv[2], &size);
    char *samples = argc > 3 ? read_file(argv[3], &samples_size) : NULL;
    if (!strcmp(argv[1], "show"))
        show(bytes, size);
    else if (!strcmp(argv[1], "layers"))
        show_layers(bytes, size, samples, samples_size);
    else if (!strcmp(argv[1], "promises"))
        check_promises(bytes, size);
    else
        damage(bytes, size);
    free(samples);
    free(bytes);
    return 0;
}

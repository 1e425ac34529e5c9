/* For libFuzzer, by `make fuzz`: the reader gets any bytes, and whatever it accepts is run. */
#include <stdlib.h>
#include <string.h>

#include "natcore.h"

enum { N_SAMPLES = 3, IMAGE_SIDE = 5, SERIAL = 1 };
/* A few bytes can describe layers that have no weights but are vast. Those are only slow. */
enum { MOST_UNITS = 4096 };

static size_t item_size(natcore_dtype dtype) {
    return dtype == NATCORE_FLOAT64 ? sizeof(double) : sizeof(float);
}

/* Each array is just as large as it must be, so that AddressSanitizer sees any overrun. */
static void *numbers(natcore_dtype dtype, size_t count) {
    void *values = malloc(count * item_size(dtype));
    for (size_t i = 0; i < count; i++)
        if (dtype == NATCORE_FLOAT64)
            ((double *)values)[i] = 1. / (1 + i);
        else
            ((float *)values)[i] = 1. / (1 + i);
    return values;
}

static void run_on_samples(const natcore_stack *stack) {
    const size_t n_inputs = stack->layers[0].n_inputs;
    const size_t n_outputs = stack->layers[stack->n_layers - 1].n_outputs;
    void *x = numbers(stack->dtype, N_SAMPLES * n_inputs);
    void *score = numbers(stack->dtype, N_SAMPLES * n_inputs);
    void *out = numbers(stack->dtype, N_SAMPLES * n_outputs);
    void *log_p = numbers(stack->dtype, N_SAMPLES);
    natcore_stack_evaluate(stack, x, N_SAMPLES, NULL, out, log_p, score, SERIAL);
    free(x);
    free(score);
    free(out);
    free(log_p);
}

static void run_on_an_image(const natcore_stack *stack) {
    const size_t n_values = (size_t)IMAGE_SIDE * IMAGE_SIDE * stack->layers[0].n_inputs;
    void *pixels = numbers(stack->dtype, n_values);
    void *score = numbers(stack->dtype, n_values);
    double log_p;
    const natcore_images image = {
        .values = pixels, .n = 1, .height = IMAGE_SIDE, .width = IMAGE_SIDE};
    natcore_stack_evaluate_images(stack, &image, NULL, &log_p, score, SERIAL);
    free(pixels);
    free(score);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    natcore_stack stack;
    if (natcore_stack_view(bytes, size, &stack)) return 0;
    for (int i = 0; i < stack.n_layers; i++) {
        const natcore_stack_layer *layer = &stack.layers[i];
        if (layer->n_inputs > MOST_UNITS || layer->n_outputs > MOST_UNITS) return 0;
    }
    run_on_samples(&stack);
    run_on_an_image(&stack);
    return 0;
}

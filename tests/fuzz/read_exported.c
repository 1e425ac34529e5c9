/* For libFuzzer, by `make fuzz`: both readers get any bytes, and whatever they accept is run. */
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

static void read_as_stack(const void *bytes, size_t size) {
    natcore_stack stack;
    if (natcore_stack_view(bytes, size, &stack)) return;
    for (int i = 0; i < stack.n_layers; i++)
        if (stack.layers[i].n_inputs > MOST_UNITS || stack.layers[i].n_outputs > MOST_UNITS) return;
    run_on_samples(&stack);
    run_on_an_image(&stack);
}

static void read_as_network(const void *bytes, size_t size) {
    natcore_network network;
    if (natcore_network_view(bytes, size, &network)) return;
    const natcore_dtype dtype = network.layer1.dtype;
    const int n_outputs[] = {network.layer1.n_outputs, network.n_pools, network.layer3.n_outputs,
                             network.layer3.n_outputs};
    void *x = numbers(dtype, (size_t)N_SAMPLES * network.layer1.n_inputs);
    for (natcore_layer layer = NATCORE_Y1; layer <= NATCORE_Y3; layer++) {
        void *out = numbers(dtype, (size_t)N_SAMPLES * n_outputs[layer]);
        natcore_forward(&network, layer, x, N_SAMPLES, out, SERIAL);
        free(out);
    }
    free(x);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    read_as_stack(bytes, size);
    read_as_network(bytes, size);
    return 0;
}

/* The functions on a gain, a network or a block. Each writes that out as a stack. */
#include "shorthands.h"

#include <string.h>

static natcore_array array_of(const void *values, int n_rows, int n_columns) {
    return (natcore_array){.values = values, .n_rows = n_rows, .n_columns = n_columns};
}

static void start_stack(natcore_stack *stack, natcore_dtype dtype, double constant) {
    stack->dtype = dtype;
    stack->n_layers = 0;
    stack->n_fixed = 0;
    stack->constant = constant;
}

static natcore_stack_layer *add_layer(natcore_stack *stack, const char *kind, const char *name,
                                      int n_inputs, int n_outputs) {
    natcore_stack_layer *layer = &stack->layers[stack->n_layers++];
    *layer = (natcore_stack_layer){.n_inputs = n_inputs, .n_outputs = n_outputs};
    strcpy(layer->kind, kind);
    strcpy(layer->name, name);
    return layer;
}

static void add_weights(natcore_stack *stack, const char *kind, const char *name,
                        natcore_array weights) {
    natcore_stack_layer *layer = add_layer(stack, kind, name, weights.n_columns, weights.n_rows);
    layer->n_learned = 1;
    layer->arrays[0] = weights;
}

static void add_gain(natcore_stack *stack, const char *name, const natcore_gain *gain) {
    natcore_stack_layer *layer = add_layer(stack, "gain", name, gain->n_inputs, gain->n_outputs);
    layer->arrays[0] = array_of(gain->projection, gain->n_outputs, gain->n_inputs);
    layer->arrays[1] = array_of(gain->norm_factor, gain->n_norm, gain->n_inputs);
    layer->arrays[2] = array_of(gain->mean, gain->mean != NULL, gain->n_inputs);
    layer->settings[0] = gain->radius;
    layer->settings[1] = gain->remove_dc;
}

int natcore_stack_of_network(const natcore_network *network, natcore_layer last,
                             natcore_stack *stack) {
    const natcore_gain *first = &network->layer1;
    const natcore_gain *third = &network->layer3;
    if ((unsigned)last > NATCORE_Y3) return NATCORE_INVALID;
    if (last >= NATCORE_DRIVE3 && third->dtype != first->dtype) return NATCORE_INVALID;
    start_stack(stack, first->dtype, 0);
    add_gain(stack, "y1", first);
    stack->layers[0].settings[2] = network->taper_contrast;
    if (last >= NATCORE_Y2)
        add_weights(stack, "pool", "y2",
                    array_of(network->pooling, network->n_pools, first->n_outputs));
    if (last >= NATCORE_DRIVE3) add_gain(stack, "drive3", third);
    if (last >= NATCORE_Y3) add_layer(stack, "rectify", "y3", third->n_outputs, third->n_outputs);
    return NATCORE_OK;
}

static void stack_of_block(const natcore_block *block, natcore_stack *stack) {
    start_stack(stack, block->dtype, block->constant);
    add_weights(stack, "linear", "", array_of(block->filters, block->n_filters, block->n_inputs));
    if (block->pooling)
        add_weights(stack, "pool", "", array_of(block->pooling, block->n_units, block->n_filters));
    else
        add_layer(stack, "rectify", "", block->n_filters, block->n_units);
    stack->layers[1].term = (natcore_term){.is_present = 1,
                                           .phi = block->phi,
                                           .n_coefficients = block->n_coefficients,
                                           .coefficients = block->coefficients,
                                           .knot_spacing = block->knot_spacing};
}

int natcore_gain_control(const natcore_gain *gain, const void *x, int64_t n, void *out,
                         int n_threads) {
    const natcore_network network = {.layer1 = *gain};
    return natcore_forward(&network, NATCORE_Y1, x, n, out, n_threads);
}

int natcore_forward(const natcore_network *network, natcore_layer layer, const void *x, int64_t n,
                    void *out, int n_threads) {
    natcore_stack stack;
    const int status = natcore_stack_of_network(network, layer, &stack);
    return status ? status : natcore_stack_evaluate(&stack, x, n, NULL, out, NULL, NULL, n_threads);
}

int natcore_gabor_grid(const natcore_network *network, natcore_layer layer,
                       const natcore_gabors *gabors, void *out, int n_threads) {
    natcore_stack stack;
    const int status = natcore_stack_of_network(network, layer, &stack);
    return status ? status : natcore_stack_gabor_grid(&stack, gabors, out, n_threads);
}

int natcore_evaluate(const natcore_block *block, const void *x, int64_t n, const void *pull,
                     void *t, void *log_p, void *score, int n_threads) {
    natcore_stack stack;
    stack_of_block(block, &stack);
    return natcore_stack_evaluate(&stack, x, n, pull, t, log_p, score, n_threads);
}

int natcore_image_score(const natcore_block *block, const void *image, int height, int width,
                        int size, void *out, int n_threads) {
    natcore_stack stack;
    stack_of_block(block, &stack);
    return natcore_stack_image_score(&stack, image, height, width, size, out, n_threads);
}

int natcore_nce(const natcore_block *block, const natcore_samples *data,
                const natcore_samples *noise, const natcore_nce_options *options, double result[3],
                void *gradient, int n_threads) {
    natcore_stack stack;
    stack_of_block(block, &stack);
    return natcore_stack_nce(&stack, data, noise, options, result, gradient, n_threads);
}

int natcore_score_matching(const natcore_block *block, const natcore_samples *data,
                           const natcore_score_options *options, double *loss, void *gradient,
                           int n_threads) {
    natcore_stack stack;
    if (!block->pooling) return NATCORE_INVALID;
    stack_of_block(block, &stack);
    return natcore_stack_score_matching(&stack, data, options, loss, gradient, n_threads);
}

/* Reads exported models. Network.to_bytes writes version 1, and Stack.to_bytes version 3. */
#include <string.h>

#include "natcore.h"
#include "shorthands.h"

enum { MAX_SIZE = 1 << 20, NETWORK_VERSION = 1, FIRST_KNOT_VERSION = 3, NEWEST_VERSION = 3 };

typedef struct {
    int32_t n_inputs, n_outputs, n_norm, remove_dc, has_mean;
    float taper_contrast; /* from minor version 1; 0 before */
    double radius;
} gain_header;

/* All versions start so. The count is of pools in a network, and of layers in a stack. */
typedef struct {
    char magic[8];
    int32_t version, dtype, count;
    int32_t minor_version; /* it gives a meaning to bytes that were zero, so any will do */
} file_header;

typedef struct {
    char kind[NATCORE_NAME_SIZE], name[NATCORE_NAME_SIZE];
    int32_t n_inputs, n_outputs, n_learned;
    int32_t has_term, phi, n_coefficients;
    int32_t shapes[NATCORE_MAX_ARRAYS][2];
    double settings[NATCORE_MAX_SETTINGS];
    double knot_spacing;
    double first_knot; /* from version 3 */
} layer_header;

typedef struct {
    const char *next;
    uint64_t left, item_size;
    int broken;
} cursor;

static const void *next_matrix(cursor *at, int32_t rows, int32_t columns) {
    uint64_t size = (uint64_t)rows * (uint64_t)columns * at->item_size;
    if (rows < 0 || rows > MAX_SIZE || columns < 0 || columns > MAX_SIZE || size > at->left)
        at->broken = 1;
    if (at->broken || !size) return NULL;
    at->left -= size;
    at->next += size;
    return at->next - size;
}

static void read_next(cursor *at, void *to, size_t size) {
    if (size > at->left) at->broken = 1;
    if (at->broken) {
        memset(to, 0, size);
        return;
    }
    memcpy(to, at->next, size);
    at->left -= size;
    at->next += size;
}

static cursor open_file(const void *bytes, size_t size, file_header *header) {
    cursor at = {.next = bytes, .left = size, .broken = (uintptr_t)bytes % sizeof(double) != 0};
    read_next(&at, header, sizeof *header);
    if (memcmp(header->magic, "NATCORE", sizeof header->magic)) at.broken = 1;
    if ((uint32_t)header->dtype > NATCORE_FLOAT64) at.broken = 1;
    at.item_size = header->dtype == NATCORE_FLOAT64 ? sizeof(double) : sizeof(float);
    return at;
}

static natcore_gain next_gain(cursor *at, const gain_header *h, natcore_dtype dtype) {
    natcore_gain gain = {.dtype = dtype,
                         .n_inputs = h->n_inputs,
                         .n_outputs = h->n_outputs,
                         .n_norm = h->n_norm,
                         .remove_dc = h->remove_dc,
                         .radius = h->radius};
    gain.mean = next_matrix(at, h->has_mean != 0, h->n_inputs);
    gain.projection = next_matrix(at, h->n_outputs, h->n_inputs);
    gain.norm_factor = next_matrix(at, h->n_norm, h->n_inputs);
    return gain;
}

int natcore_network_view(const void *bytes, size_t size, natcore_network *network) {
    file_header header;
    gain_header layer1, layer3;
    cursor at = open_file(bytes, size, &header);
    read_next(&at, &layer1, sizeof layer1);
    read_next(&at, &layer3, sizeof layer3);
    if (at.broken || header.version != NETWORK_VERSION) return NATCORE_INVALID;
    network->layer1 = next_gain(&at, &layer1, header.dtype);
    network->n_pools = header.count;
    network->taper_contrast = layer1.taper_contrast;
    network->pooling = next_matrix(&at, header.count, layer1.n_outputs);
    network->layer3 = next_gain(&at, &layer3, header.dtype);
    return at.broken || at.left ? NATCORE_INVALID : NATCORE_OK;
}

/* A layer with the sizes of its arrays, but not yet their values. */
static natcore_stack_layer next_layer(cursor *at, int version) {
    layer_header h = {0};
    read_next(at, &h, version < FIRST_KNOT_VERSION ? offsetof(layer_header, first_knot) : sizeof h);
    natcore_stack_layer layer = {.n_inputs = h.n_inputs,
                                 .n_outputs = h.n_outputs,
                                 .n_learned = h.n_learned,
                                 .term = {.is_present = h.has_term,
                                          .phi = h.phi,
                                          .n_coefficients = h.n_coefficients,
                                          .knot_spacing = h.knot_spacing,
                                          .first_knot = h.first_knot}};
    memcpy(layer.kind, h.kind, NATCORE_NAME_SIZE - 1);
    memcpy(layer.name, h.name, NATCORE_NAME_SIZE - 1);
    memcpy(layer.settings, h.settings, sizeof h.settings);
    for (int i = 0; i < NATCORE_MAX_ARRAYS; i++)
        layer.arrays[i] = (natcore_array){.n_rows = h.shapes[i][0], .n_columns = h.shapes[i][1]};
    return layer;
}

static void point_to_values(cursor *at, natcore_stack_layer *layer) {
    for (int i = 0; i < NATCORE_MAX_ARRAYS; i++) {
        natcore_array *array = &layer->arrays[i];
        array->values = next_matrix(at, array->n_rows, array->n_columns);
    }
    layer->term.coefficients = next_matrix(at, layer->n_outputs, layer->term.n_coefficients);
}

static int check_layers(const natcore_stack *stack) {
    return natcore_stack_count_sound(stack) == stack->n_layers ? NATCORE_OK : NATCORE_INVALID;
}

static int view_network_as_stack(const void *bytes, size_t size, natcore_stack *stack) {
    natcore_network network;
    const int status = natcore_network_view(bytes, size, &network);
    if (status) return status;
    const natcore_layer last = network.layer3.n_outputs ? NATCORE_Y3 : NATCORE_Y2;
    if (natcore_stack_of_network(&network, last, stack)) return NATCORE_INVALID;
    return check_layers(stack);
}

int natcore_stack_view(const void *bytes, size_t size, natcore_stack *stack) {
    file_header header;
    cursor at = open_file(bytes, size, &header);
    if (header.version == NETWORK_VERSION) return view_network_as_stack(bytes, size, stack);
    if (header.version < 1 || header.version > NEWEST_VERSION) return NATCORE_INVALID;
    if (header.count < 1 || header.count > NATCORE_MAX_LAYERS) return NATCORE_INVALID;
    stack->dtype = header.dtype;
    stack->n_layers = header.count;
    stack->n_fixed = 0;
    read_next(&at, &stack->constant, sizeof stack->constant);
    for (int i = 0; i < stack->n_layers; i++) stack->layers[i] = next_layer(&at, header.version);
    for (int i = 0; i < stack->n_layers; i++) point_to_values(&at, &stack->layers[i]);
    if (at.broken || at.left) return NATCORE_INVALID;
    return check_layers(stack);
}

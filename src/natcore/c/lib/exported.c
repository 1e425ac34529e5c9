/* Reads exported models of every version. docs/reference/kernel-format.md describes the newest,
 * which Stack.to_bytes writes. */
#include <string.h>

#include "natcore.h"

enum { MAX_SIZE = 1 << 20, FIRST_KNOT_VERSION = 3, NEWEST_VERSION = 3 };

/* All versions start so. The count is of layers, or in version 1 of pools. */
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

static void read_layers(cursor *at, const file_header *header, natcore_stack *stack) {
    if (header->count < 1 || header->count > NATCORE_MAX_LAYERS) at->broken = 1;
    stack->n_layers = at->broken ? 0 : header->count;
    read_next(at, &stack->constant, sizeof stack->constant);
    for (int i = 0; i < stack->n_layers; i++) stack->layers[i] = next_layer(at, header->version);
    for (int i = 0; i < stack->n_layers; i++) point_to_values(at, &stack->layers[i]);
}

/* ---- Version 1: a gain and a pool, and then perhaps a gain and a rectifier, with no terms ---- */

typedef struct {
    int32_t n_inputs, n_outputs, n_norm, remove_dc, has_mean;
    float taper_contrast; /* from minor version 1; 0 before */
    double radius;
} gain_header;

static natcore_array next_array(cursor *at, int32_t n_rows, int32_t n_columns) {
    return (natcore_array){next_matrix(at, n_rows, n_columns), n_rows, n_columns};
}

static natcore_stack_layer next_gain(cursor *at, const gain_header *h, const char *name) {
    const natcore_array mean = next_array(at, h->has_mean != 0, h->n_inputs);
    const natcore_array projection = next_array(at, h->n_outputs, h->n_inputs);
    const natcore_array norm_factor = next_array(at, h->n_norm, h->n_inputs);
    natcore_stack_layer layer = {.kind = "gain",
                                 .n_inputs = h->n_inputs,
                                 .n_outputs = h->n_outputs,
                                 .arrays = {projection, norm_factor, mean},
                                 .settings = {h->radius, h->remove_dc, h->taper_contrast}};
    strcpy(layer.name, name);
    return layer;
}

static void read_version_1(cursor *at, int32_t n_pools, natcore_stack *stack) {
    gain_header first, third;
    read_next(at, &first, sizeof first);
    read_next(at, &third, sizeof third);
    stack->n_layers = third.n_outputs ? 4 : 2;
    stack->constant = 0;
    stack->layers[0] = next_gain(at, &first, "y1");
    stack->layers[1] = (natcore_stack_layer){.kind = "pool",
                                             .name = "y2",
                                             .n_inputs = first.n_outputs,
                                             .n_outputs = n_pools,
                                             .n_learned = 1,
                                             .arrays = {next_array(at, n_pools, first.n_outputs)}};
    stack->layers[2] = next_gain(at, &third, "drive3");
    stack->layers[3] = (natcore_stack_layer){
        .kind = "rectify", .name = "y3", .n_inputs = third.n_outputs, .n_outputs = third.n_outputs};
}

int natcore_stack_view(const void *bytes, size_t size, natcore_stack *stack) {
    file_header header;
    cursor at = open_file(bytes, size, &header);
    if (at.broken || header.version < 1 || header.version > NEWEST_VERSION) return NATCORE_INVALID;
    stack->dtype = header.dtype;
    stack->n_fixed = 0;
    if (header.version == 1)
        read_version_1(&at, header.count, stack);
    else
        read_layers(&at, &header, stack);
    if (at.broken || at.left) return NATCORE_INVALID;
    return natcore_stack_count_sound(stack) == stack->n_layers ? NATCORE_OK : NATCORE_INVALID;
}

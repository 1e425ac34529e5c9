/* Reads the layout that natcore.Network.to_bytes writes. */
#include <string.h>

#include "natcore.h"

enum { MAX_SIZE = 1 << 20 };

typedef struct {
    int32_t n_inputs, n_outputs, n_norm, remove_dc, has_mean, unused;
    double radius;
} gain_header;

typedef struct {
    char magic[8];
    int32_t version, dtype, n_pools, unused;
    gain_header layer1, layer3;
} file_header;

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

static natcore_gain next_gain(cursor *at, const gain_header *h, natcore_dtype dtype) {
    natcore_gain gain = {dtype,     h->n_inputs,  h->n_outputs,
                         h->n_norm, h->remove_dc, .radius = h->radius};
    gain.mean = next_matrix(at, h->has_mean != 0, h->n_inputs);
    gain.projection = next_matrix(at, h->n_outputs, h->n_inputs);
    gain.norm_factor = next_matrix(at, h->n_norm, h->n_inputs);
    return gain;
}

int natcore_network_view(const void *bytes, size_t size, natcore_network *network) {
    file_header h;
    if (size < sizeof h || (uintptr_t)bytes % 8) return NATCORE_INVALID;
    memcpy(&h, bytes, sizeof h);
    if (memcmp(h.magic, "NATCORE", 8) || h.version != 1 || (uint32_t)h.dtype > NATCORE_FLOAT64)
        return NATCORE_INVALID;
    cursor at = {(const char *)bytes + sizeof h, size - sizeof h, h.dtype ? 8 : 4, 0};
    network->layer1 = next_gain(&at, &h.layer1, h.dtype);
    network->n_pools = h.n_pools;
    network->pooling = next_matrix(&at, h.n_pools, h.layer1.n_outputs);
    network->layer3 = next_gain(&at, &h.layer3, h.dtype);
    return at.broken || at.left ? NATCORE_INVALID : NATCORE_OK;
}

/* Samples in 8 bits: as a panel of quads for the product, and as natcore_encode_int8 stores them.
 * A stored sample is its quads and then its scale, so loading a panel only transposes words. */
#pragma once
#include "../vector/rounding.h"
#include "panel.h"

INLINE int count_quads(int features) { return count_parts(features, QUAD); }
INLINE int count_stored_words(int features) { return count_quads(features) + 1; }

/* Its scales are the line after its quads. */
static unsigned_factor take_int8_panel(arena *memory, int features) {
    real *lines = take_panel(memory, count_stored_words(features));
    return (unsigned_factor){.quads = (uint32_t *)lines,
                             .scales = lines ? LINE(lines, count_quads(features)) : NULL,
                             .step = BLOCK};
}

static void round_panel(real *panel, int features, int width, unsigned_factor rounded) {
    const int depth = QUAD * count_quads(features);
    clear(LINE(panel, features), (depth - features) * BLOCK);
    round_unsigned(panel, BLOCK, depth, width, NULL, rounded);
}

static void decode_sample(const void *stored, int features, real *row) {
    const uint8_t *restrict bytes = stored;
    float scale;
    memcpy(&scale, bytes + QUAD * count_quads(features), sizeof scale);
    for (int j = 0; j < features; j++) row[j] = (bytes[j] - UNSIGNED_ZERO) * scale;
}

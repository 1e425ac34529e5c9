/* The list of all kinds of layer. */
#pragma once
#include "blur.h"
#include "compress.h"
#include "copy.h"
#include "gain.h"
#include "linear.h"
#include "normalize.h"
#include "polarities.h"
#include "pool.h"
#include "rectify.h"
#include "window.h"

static const layer_kind *const all_kinds[] = {
    &blur_kind,      &compress_kind,   &copy_kind, &gain_kind,    &linear_kind,
    &normalize_kind, &polarities_kind, &pool_kind, &rectify_kind, &window_kind,
};

/* NULL if it is unknown. */
static const layer_kind *kind_of(const natcore_stack_layer *spec) {
    for (size_t i = 0; i < sizeof all_kinds / sizeof *all_kinds; i++)
        if (!strncmp(spec->kind, all_kinds[i]->name, NATCORE_NAME_SIZE)) return all_kinds[i];
    return NULL;
}

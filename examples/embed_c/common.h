/* What both programs need. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "natcore.h"

enum { ALL_THREADS = 0 };

static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

/* Its content, with a zero after it. */
static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END)) fail(path, "cannot be opened");
    *size = (size_t)ftell(file);
    rewind(file);
    void *content = calloc(*size + 1, 1);
    if (!content || fread(content, 1, *size, file) != *size) fail(path, "cannot be read");
    fclose(file);
    return content;
}

/* Returns the memory that `stack` points into. */
static void *read_model(const char *path, natcore_stack *stack) {
    size_t size;
    void *content = read_file(path, &size);
    if (natcore_stack_view(content, size, stack) || stack->dtype != NATCORE_FLOAT32)
        fail(path, "is not an exported float32 model");
    return content;
}

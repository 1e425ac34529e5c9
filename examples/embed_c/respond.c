/* respond MODEL PATCHES: print an exported model's top layer for each patch, with no Python.
 * MODEL comes from model.export(), and PATCHES is raw float32, as from patches.tofile(). */
#include <stdio.h>
#include <stdlib.h>

#include "natcore.h"

enum { ALL_THREADS = 0 };

static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END)) fail(path, "cannot be opened");
    *size = (size_t)ftell(file);
    rewind(file);
    void *content = malloc(*size + 1);
    if (!content || fread(content, 1, *size, file) != *size) fail(path, "cannot be read");
    fclose(file);
    return content;
}

int main(int argc, char **argv) {
    if (argc != 3) fail("usage", "respond MODEL PATCHES");
    size_t model_size, data_size;
    void *model = read_file(argv[1], &model_size);
    void *patches = read_file(argv[2], &data_size);

    natcore_stack stack;
    if (natcore_stack_view(model, model_size, &stack) || stack.dtype != NATCORE_FLOAT32)
        fail(argv[1], "is not an exported float32 model");
    size_t patch_size = stack.layers[0].n_inputs * sizeof(float);
    size_t n = data_size / patch_size;
    if (data_size % patch_size) fail(argv[2], "does not hold whole patches");

    size_t n_units = (size_t)stack.layers[stack.n_layers - 1].n_outputs;
    float *out = (float *)malloc((n * n_units + 1) * sizeof(float));
    if (!out ||
        natcore_stack_evaluate(&stack, patches, (int64_t)n, NULL, out, NULL, NULL, ALL_THREADS))
        fail("natcore_stack_evaluate", "out of memory");
    for (size_t i = 0; i < n * n_units; i++)
        printf("%.7g%c", out[i], (i + 1) % n_units ? ' ' : '\n');
    free(out);
    free(patches);
    free(model);
    return 0;
}

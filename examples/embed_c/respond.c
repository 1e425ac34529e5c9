/* respond MODEL PATCHES: print an exported model's top layer for each patch, with no Python.
 * MODEL comes from model.export(), and PATCHES is raw float32, as from patches.tofile(). */
#include <stdio.h>
#include <stdlib.h>

#include "natcore.h"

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
    void *model = read_file(argv[1], &model_size), *patches = read_file(argv[2], &data_size);

    natcore_network network;
    if (natcore_network_view(model, model_size, &network) ||
        network.layer1.dtype != NATCORE_FLOAT32)
        fail(argv[1], "is not an exported float32 model");
    size_t patch_size = network.layer1.n_inputs * sizeof(float), n = data_size / patch_size;
    if (data_size % patch_size) fail(argv[2], "does not hold whole patches");

    int deep = network.layer3.n_outputs > 0;
    size_t n_units = (size_t)(deep ? network.layer3.n_outputs : network.n_pools);
    float *out = (float *)malloc((n * n_units + 1) * sizeof(float));
    if (!out ||
        natcore_forward(&network, deep ? NATCORE_Y3 : NATCORE_Y2, patches, (int64_t)n, out, 0))
        fail("natcore_forward", "out of memory");
    for (size_t i = 0; i < n * n_units; i++)
        printf("%.7g%c", out[i], (i + 1) % n_units ? ' ' : '\n');
    free(out), free(patches), free(model);
    return 0;
}

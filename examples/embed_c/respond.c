/* respond MODEL PATCHES: print an exported model's top layer for each patch, with no Python.
 * MODEL comes from model.export(), and PATCHES is raw float32, as from patches.tofile(). */
#include "common.h"

int main(int argc, char **argv) {
    if (argc != 3) fail("usage", "respond MODEL PATCHES");
    natcore_stack stack;
    void *model = read_model(argv[1], &stack);
    size_t data_size;
    void *patches = read_file(argv[2], &data_size);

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

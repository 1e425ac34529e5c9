/* map MODEL SIDE PICTURE UNIT > map.pgm: draw one top-layer unit's responses over a picture.
 * MODEL comes from model.export(), and has patches of SIDE x SIDE. PICTURE is a binary PGM of
 * 8 bits, or for a color model a PPM, with no comments. The strongest response is drawn white. */
#include "common.h"

enum { WHITE = 255 };

/* Fills in the picture's sizes. */
static float *read_picture(const char *path, natcore_windows *sizes) {
    size_t size;
    char *content = read_file(path, &size);
    int kind, white, header = 0;
    sscanf(content, "P%1d %6d %6d %5d%n", &kind, &sizes->width, &sizes->height, &white, &header);
    if (!header || (kind != 5 && kind != 6) || sizes->width < 1 || sizes->height < 1 ||
        white != WHITE)
        fail(path, "is not a binary PGM or PPM of 8 bits with no comments");
    sizes->n_frames = 1;
    sizes->n_channels = kind == 5 ? 1 : 3;
    const size_t n_values = (size_t)sizes->height * sizes->width * sizes->n_channels;
    if (size < header + 1 + n_values) fail(path, "is cut short");

    const unsigned char *levels = (unsigned char *)content + header + 1;
    float *pixels = malloc(n_values * sizeof(float));
    if (!pixels) fail(path, "is too large");
    for (size_t i = 0; i < n_values; i++) pixels[i] = (float)levels[i] / WHITE;
    free(content);
    return pixels;
}

static void print_picture(const float *map, int n_rows, int n_columns) {
    const size_t n = (size_t)n_rows * n_columns;
    float strongest = 0;
    for (size_t i = 0; i < n; i++) strongest = map[i] > strongest ? map[i] : strongest;
    printf("P5 %d %d %d\n", n_columns, n_rows, WHITE);
    for (size_t i = 0; i < n; i++)
        putchar(map[i] > 0 ? (int)(WHITE * map[i] / strongest + 0.5f) : 0);
}

int main(int argc, char **argv) {
    if (argc != 5) fail("usage", "map MODEL SIDE PICTURE UNIT > map.pgm");
    natcore_stack stack;
    void *model = read_model(argv[1], &stack);
    const int side = atoi(argv[2]);
    natcore_windows windows = {.window_frames = 1,
                               .window_height = side,
                               .window_width = side,
                               .row_stride = 1,
                               .column_stride = 1};
    float *picture = read_picture(argv[3], &windows);
    const int unit = atoi(argv[4]);
    const int n_units = stack.layers[stack.n_layers - 1].n_outputs;
    if (unit < 0 || unit >= n_units) fail(argv[4], "is not one of the model's units");
    if (side < 1 || side > windows.height || side > windows.width)
        fail(argv[3], "holds no patch of that side");

    const int n_rows = windows.height - side + 1;
    const int n_columns = windows.width - side + 1;
    const size_t map_size = (size_t)n_rows * n_columns;
    float *maps = malloc(n_units * map_size * sizeof(float));
    if (!maps) fail(argv[3], "is too large");
    const int status = natcore_stack_feature_maps(&stack, &windows, picture, maps, ALL_THREADS);
    if (status == NATCORE_INVALID) fail(argv[1], "takes another side, or other channels");
    if (status) fail("natcore_stack_feature_maps", "out of memory");
    print_picture(maps + unit * map_size, n_rows, n_columns);
    free(maps);
    free(picture);
    free(model);
    return 0;
}

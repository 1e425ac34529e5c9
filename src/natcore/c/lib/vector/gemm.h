/* The matrix product. A is read one number at a time, so it can have any strides and is never
 * packed; B and C are read in whole vectors along their rows. */
#pragma once
#include "natcore.h"
#include "simd.h"

/* A tile's sums, a row of B and what is held of A must all fit in registers. */
#if VECTOR_BITS == 512
enum { TILE_ROWS = 6, TILE_VECTORS = 4 };
#elif defined(USE_NEON) /* it has 32 too, but no product reads its factor from memory */
enum { TILE_ROWS = 5, TILE_VECTORS = 4 };
#else
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };
#endif

/* The number in row i and column j is values[i * row_step + j * column_step]. */
typedef struct {
    const real *values;
    int n_rows, n_columns;
    ptrdiff_t row_step, column_step;
} matrix;

INLINE matrix padded_matrix(const real *values, int n_rows, int n_columns, ptrdiff_t row_step) {
    return (matrix){.values = values,
                    .n_rows = n_rows,
                    .n_columns = n_columns,
                    .row_step = row_step,
                    .column_step = 1};
}

INLINE matrix dense_matrix(const real *values, int n_rows, int n_columns) {
    return padded_matrix(values, n_rows, n_columns, n_columns);
}

INLINE matrix matrix_of(natcore_array array) {
    return dense_matrix(array.values, array.n_rows, array.n_columns);
}

INLINE matrix transposed(matrix a) {
    return (matrix){.values = a.values,
                    .n_rows = a.n_columns,
                    .n_columns = a.n_rows,
                    .row_step = a.column_step,
                    .column_step = a.row_step};
}

INLINE matrix rows_of(matrix a, int from, int to) {
    a.values += from * a.row_step;
    a.n_rows = to - from;
    return a;
}

INLINE matrix columns_of(matrix a, int from, int to) {
    a.values += from * a.column_step;
    a.n_columns = to - from;
    return a;
}

/* C = A B. Each number of C is summed in the order of A's columns, wherever it lies in a tile. */
typedef struct {
    matrix a;
    const real *b;
    real *c;
    ptrdiff_t b_step, c_step; /* between rows */
    int width;                /* of B and C, which is rounded up to whole vectors */
    int add;                  /* to what C holds */
} product;

/* A short last tile repeats A's last row, which spares a kernel for each height. */
INLINE void gemm_tile(const product *p, int row, int column, const int width) {
    const int height = MIN(TILE_ROWS, p->a.n_rows - row);
    const ptrdiff_t a_step = p->a.column_step;
    const ptrdiff_t b_step = p->b_step;
    const ptrdiff_t c_step = p->c_step;
    const ptrdiff_t end = p->a.n_columns * a_step;
    const real *a[TILE_ROWS];
    const real *b = p->b + column;
    real *c = p->c + row * c_step + column;
    vec sum[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        a[i] = p->a.values + (row + MIN(i, height - 1)) * p->a.row_step;
        UNROLL for (int j = 0; j < width; j++) {
            sum[i][j] = splat(0);
            __builtin_prefetch(c + MIN(i, height - 1) * c_step + j * LANES, 1);
        }
    }
    UNROLL_TWICE for (ptrdiff_t at = 0; at != end; at += a_step) {
        vec right[TILE_VECTORS];
        UNROLL for (int j = 0; j < width; j++) right[j] = AT(b + j * LANES);
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {
            vec left = splat(a[i][at]);
            UNROLL for (int j = 0; j < width; j++) sum[i][j] += left * right[j];
        }
        b += b_step;
    }
    const int add = p->add;
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        if (i >= height) continue;
        UNROLL for (int j = 0; j < width; j++) {
            real *out = c + i * c_step + j * LANES;
            if (add) sum[i][j] += AT(out);
            AT(out) = sum[i][j];
        }
    }
}

static __attribute__((noinline)) void gemm_tiles(const product *p) {
    for (int row = 0; row < p->a.n_rows; row += TILE_ROWS) {
        for (int column = 0; column < p->width; column += TILE_VECTORS * LANES) {
            const int width = (p->width - column + LANES - 1) / LANES;
            if (width >= TILE_VECTORS)
                gemm_tile(p, row, column, TILE_VECTORS);
            else if (width == 1)
                gemm_tile(p, row, column, 1);
            else if (width == 2)
                gemm_tile(p, row, column, 2);
            else
                gemm_tile(p, row, column, TILE_VECTORS - 1);
        }
    }
}

static inline void gemm(product p) { gemm_tiles(&p); }

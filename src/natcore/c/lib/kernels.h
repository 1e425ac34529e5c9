/* The table of jobs that kernels.c defines once for each instruction set and type. */
#pragma once
#include "natcore.h"

typedef struct {
    __typeof__(natcore_forward) *forward;
    __typeof__(natcore_gabor_grid) *gabor_grid;
    __typeof__(natcore_evaluate) *evaluate;
    __typeof__(natcore_image_score) *image_score;
    __typeof__(natcore_draw_noise) *draw_noise;
    __typeof__(natcore_nce) *nce;
    __typeof__(natcore_score_matching) *score_matching;
    __typeof__(natcore_ica_sums) *ica_sums;
    __typeof__(natcore_adam) *adam;
} kernel_table;

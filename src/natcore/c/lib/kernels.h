/* The table of jobs that kernels.c defines once for each instruction set and type. */
#pragma once
#include "natcore.h"

typedef struct {
    __typeof__(natcore_stack_count_sound) *count_valid;
    __typeof__(natcore_stack_evaluate) *evaluate;
    __typeof__(natcore_stack_forward_int8) *forward_int8;
    __typeof__(natcore_encode_int8) *encode_int8;
    __typeof__(natcore_stack_feature_maps) *feature_maps;
    __typeof__(natcore_stack_gabor_grid) *gabor_grid;
    __typeof__(natcore_stack_image_score) *image_score;
    __typeof__(natcore_stack_evaluate_images) *evaluate_images;
    __typeof__(natcore_stack_backward_images) *backward_images;
    __typeof__(natcore_stack_match_images) *match_images;
    __typeof__(natcore_stack_nce) *nce;
    __typeof__(natcore_stack_conditional_nce) *conditional_nce;
    __typeof__(natcore_stack_denoising) *denoising;
    __typeof__(natcore_stack_score_matching) *image_denoising;
    __typeof__(natcore_stack_score_matching) *exact_matching;
    __typeof__(natcore_stack_mean_log_p) *mean_log_p;
    __typeof__(natcore_stack_mean_log_p_images) *mean_log_p_images;
    __typeof__(natcore_draw_noise) *draw_noise;
    __typeof__(natcore_ica_sums) *ica_sums;
    __typeof__(natcore_adam) *adam;
} kernel_table;

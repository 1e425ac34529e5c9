/* Compiled once for each instruction set and type: see meson.build. Includes run down this list:
 *     jobs/    what is spread over threads
 *     stack/   running a list of layers
 *     layers/  one file for each kind of layer
 *     sums/    sums over samples, in a fixed order
 *     block/   work on one block of samples
 *     vector/  primitives
 */
#include "kernels.h"

#include "jobs/adam.h"
#include "jobs/conditional_nce.h"
#include "jobs/denoising.h"
#include "jobs/evaluate.h"
#include "jobs/evaluate_images.h"
#include "jobs/exact_matching.h"
#include "jobs/feature_maps.h"
#include "jobs/forward_int8.h"
#include "jobs/gabor.h"
#include "jobs/ica.h"
#include "jobs/match_images.h"
#include "jobs/mean_log_p.h"
#include "jobs/mean_log_p_images.h"
#include "jobs/nce.h"
#include "jobs/noise.h"

const kernel_table KERNELS = {
    .count_valid = count_valid_layers,
    .evaluate = run_evaluate,
    .forward_int8 = run_forward_int8,
    .encode_int8 = run_encode_int8,
    .feature_maps = run_feature_maps,
    .gabor_grid = run_gabor_grid,
    .image_score = run_image_score,
    .evaluate_images = run_evaluate_images,
    .backward_images = run_backward_images,
    .match_images = run_match_images,
    .nce = run_nce,
    .conditional_nce = run_conditional_nce,
    .denoising = run_denoising,
    .image_denoising = run_image_denoising,
    .exact_matching = run_exact_matching,
    .mean_log_p = run_mean_log_p,
    .mean_log_p_images = run_mean_log_p_images,
    .draw_noise = run_draw_noise,
    .ica_sums = run_ica_sums,
    .adam = run_adam,
};

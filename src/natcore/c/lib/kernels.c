/* Compiled once for each instruction set and type: see meson.build.
 * vector/ has primitives, block/ works on one block of samples, jobs/ spreads blocks over threads.
 */
#include "kernels.h"

#include "jobs/adam.h"
#include "jobs/evaluate.h"
#include "jobs/forward.h"
#include "jobs/gabor.h"
#include "jobs/ica.h"
#include "jobs/image_matching.h"
#include "jobs/image_score.h"
#include "jobs/nce.h"
#include "jobs/noise.h"

const kernel_table KERNELS = {
    run_forward, run_gabor_grid,     run_evaluate, run_image_score, run_draw_noise,
    run_nce,     run_score_matching, run_ica_sums, run_adam,
};

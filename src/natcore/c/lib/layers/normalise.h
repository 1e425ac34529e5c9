/* Divisive normalisation: out = in / sqrt(s^2 + U in^2), with s the semi-saturation constants. */
#pragma once
#include "pooled_squares.h"

enum { NORMALISE_POOL, NORMALISE_SEMISATURATION };

typedef struct {
    pooled_squares pool;
    real *gain;   /* 1 / sqrt(s^2 + U in^2) */
    real *growth; /* the gain's tangent, over the gain */
} normalise_record;
CHECK_RECORD(normalise_record);

static int normalise_is_sound(const natcore_stack_layer *given) {
    const int n = given->n_inputs;
    return given->n_outputs == n && has_shape(given->arrays[NORMALISE_POOL], n, n) &&
           has_shape(given->arrays[NORMALISE_SEMISATURATION], 1, n);
}

static void normalise_plan(layer *self, arena *memory) {
    normalise_record *own = self->own;
    own->pool = plan_pooled_squares(self, memory);
    own->gain = take_panel(memory, self->n_outputs);
    own->growth = take_panel_if(self->runs_tangent, memory, self->n_outputs);
}

static void normalise_prepare(layer *self) {
    prepare_pooling(&((normalise_record *)self->own)->pool.weights);
}

static void normalise_forward(const layer *self, int width) {
    const normalise_record own = *(normalise_record *)self->own;
    const real *semisaturation = self->given->arrays[NORMALISE_SEMISATURATION].values;
    const junction in = *self->in;
    const junction out = *self->out;
    squares_forward(self, own.pool, width);
    EACH_ENTRY (i, self->n_outputs, width) {
        const real s = semisaturation[i / BLOCK];
        vec gain = inverse_root(s * s + AT(own.pool.sums + i));
        AT(own.gain + i) = gain;
        AT(out.value + i) = gain * AT(in.value + i);
    }
}

static void normalise_backward(const layer *self, int width) {
    const normalise_record own = *(normalise_record *)self->own;
    const junction in = *self->in;
    const junction out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec gain = AT(own.gain + i);
        AT(own.pool.sum_pull + i) = -gain * gain / 2 * AT(out.pull + i) * AT(out.value + i);
    }
    squares_backward(self, own.pool, width);
    EACH_ENTRY (i, self->n_inputs, width) AT(in.pull + i) += AT(own.gain + i) * AT(out.pull + i);
}

static void normalise_tangent(const layer *self, int width) {
    const normalise_record own = *(normalise_record *)self->own;
    const junction in = *self->in;
    const junction out = *self->out;
    squares_tangent(self, own.pool, width);
    EACH_ENTRY (i, self->n_outputs, width) {
        vec gain = AT(own.gain + i);
        vec growth = -gain * gain / 2 * AT(own.pool.sum_tangent + i);
        AT(own.growth + i) = growth;
        AT(out.tangent + i) = gain * AT(in.tangent + i) + growth * AT(out.value + i);
    }
}

static void normalise_backward_tangent(const layer *self, int width) {
    const normalise_record own = *(normalise_record *)self->own;
    const junction in = *self->in;
    const junction out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec gain = AT(own.gain + i);
        vec product_tangent =
            AT(out.pull_tangent + i) * AT(out.value + i) + AT(out.pull + i) * AT(out.tangent + i);
        vec through_gain = 2 * AT(own.growth + i) * AT(own.pool.sum_pull + i);
        AT(own.pool.sum_pull_tangent + i) = through_gain - gain * gain / 2 * product_tangent;
    }
    squares_backward_tangent(self, own.pool, width);
    EACH_ENTRY (i, self->n_inputs, width) {
        vec direct = AT(out.pull_tangent + i) + AT(own.growth + i) * AT(out.pull + i);
        AT(in.pull_tangent + i) += AT(own.gain + i) * direct;
    }
}

static void learn_semisaturation(const layer *self, desk *d, const real *sum_pull,
                                 const real weight[BLOCK], int width) {
    const real *semisaturation = self->given->arrays[NORMALISE_SEMISATURATION].values;
    real *lines = LINE(d->lines, self->line);
    EACH_ENTRY (i, self->n_outputs, width)
        AT(lines + i) += 2 * semisaturation[i / BLOCK] * AT(sum_pull + i) * AT(weight + i % BLOCK);
}

static void normalise_learn(const layer *self, desk *d, const residuals *r, int width) {
    const normalise_record *own = self->own;
    squares_learn(self, own->pool, d, r, width);
    learn_semisaturation(self, d, own->pool.sum_pull, r->exact, width);
}

static void normalise_learn_tangent(const layer *self, desk *d, const real present[BLOCK],
                                    int width) {
    const normalise_record *own = self->own;
    squares_learn_tangent(self, own->pool, d, present, width);
    learn_semisaturation(self, d, own->pool.sum_pull_tangent, present, width);
}

static const layer_kind normalise_kind = {
    .name = "normalise",
    .n_learned = 2,
    .n_matrices = 1,
    .is_sound = normalise_is_sound,
    .plan = normalise_plan,
    .prepare = normalise_prepare,
    .forward = normalise_forward,
    .backward = normalise_backward,
    .tangent = normalise_tangent,
    .backward_tangent = normalise_backward_tangent,
    .learn = normalise_learn,
    .learn_tangent = normalise_learn_tangent,
};

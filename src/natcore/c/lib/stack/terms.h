/* A layer's term of log p, in each of the passes. Any kind of layer can have one. */
#pragma once
#include "../block/phi.h"
#include "../layers/layer.h"

/* Add the term to log_p, unless that is NULL, and keep phi's slope at each output. */
INLINE void apply_term(const layer *self, int width, real *log_p, real *slope) {
    const natcore_term term = self->given->term;
    const real *t = self->out->value;
    const int n_units = self->n_outputs;
    for (int unit = 0; unit < n_units; unit++)
        EACH_VECTOR (l, width) {
            curve phi = phi_at(&term, unit, AT(LINE(t, unit) + l));
            if (log_p) AT(log_p + l) += phi.value;
            AT(LINE(slope, unit) + l) = phi.first;
        }
}

static void learn_term(const layer *self, const real *slope, const real residual[BLOCK], int width,
                       real *lines) {
    const natcore_term term = self->given->term;
    const real *t = self->out->value;
    for (int unit = 0; unit < self->n_outputs && term.n_coefficients; unit++)
        EACH_VECTOR (l, width) {
            const curve at = {.first = AT(LINE(slope, unit) + l)};
            const curve pull = {.value = AT(residual + l)};
            real *sums = LINE(lines, unit * term.n_coefficients) + l;
            pull_coefficients(&term, unit, AT(LINE(t, unit) + l), at, pull, sums);
        }
}

/* Add the term's part of the pull's tangent, and enter its coefficients' share in `lines`. */
static void learn_term_tangent(const layer *self, int width, real *lines) {
    const natcore_term term = self->given->term;
    const junction out = *self->out;
    for (int unit = 0; unit < self->n_outputs; unit++)
        EACH_VECTOR (l, width) {
            const ptrdiff_t i = (ptrdiff_t)unit * BLOCK + l;
            const curve at = {.second = phi_at(&term, unit, AT(out.value + i)).second};
            const curve pull = {.first = AT(out.tangent + i)};
            real *sums = LINE(lines, unit * term.n_coefficients) + l;
            AT(out.pull_tangent + i) += at.second * pull.first;
            pull_coefficients(&term, unit, AT(out.value + i), at, pull, sums);
        }
}

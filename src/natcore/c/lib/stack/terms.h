/* A layer's term of log p, in each of the passes. Any kind of layer can have one. */
#pragma once
#include "../block/phi.h"
#include "../layers/layer.h"

/* The executor keeps a panel of phi's slope at each output. A scaled threshold has a second half,
 * with its value for a gain of 1, which is the derivative in that gain and costly to find twice. */
INLINE int count_slope_lines(const layer *self) {
    const int is_scaled = self->spec->term.phi == NATCORE_SCALED_THRESHOLD;
    return (1 + is_scaled) * self->n_outputs;
}

/* Add the term to log_p, unless that is NULL, and fill in its slopes. */
INLINE void apply_term(const layer *self, int width, real *log_p, real *slope) {
    const natcore_term term = self->spec->term;
    const real *t = self->out->value;
    const int n_units = self->n_outputs;
    for (int unit = 0; unit < n_units; unit++)
        EACH_REGISTER (l, width) {
            const curve phi = phi_at(&term, unit, AT(LINE(t, unit) + l));
            AT(LINE(slope, unit) + l) = phi.first;
            if (!log_p) continue;
            AT(log_p + l) += phi.value;
            if (term.phi == NATCORE_SCALED_THRESHOLD)
                AT(LINE(slope, n_units + unit) + l) = phi.unscaled;
        }
}

static void accumulate_term(const layer *self, const real *slope, const real residual[BLOCK],
                            int width, real *lines) {
    const natcore_term term = self->spec->term;
    const real *t = self->out->value;
    const int n_units = self->n_outputs;
    for (int unit = 0; unit < n_units && term.n_coefficients; unit++)
        EACH_VECTOR (l, width) {
            const curve at = {.first = (vec)AT(LINE(slope, unit) + l)};
            const curve grad = {.value = (vec)AT(residual + l)};
            real *sums = LINE(lines, unit * term.n_coefficients) + l;
            if (term.phi == NATCORE_SCALED_THRESHOLD) {
                AT(sums) += grad.value * at.first;
                AT(LINE(sums, 1)) += grad.value * AT(LINE(slope, n_units + unit) + l);
            } else {
                add_coefficient_grads(&term, unit, AT(LINE(t, unit) + l), at, grad, sums);
            }
        }
}

/* Add the term's part of the grad's tangent, and write its coefficients' share to `lines`. */
static void accumulate_term_tangent(const layer *self, int width, real *lines) {
    const natcore_term term = self->spec->term;
    const buffers out = *self->out;
    for (int unit = 0; unit < self->n_outputs; unit++)
        EACH_VECTOR (l, width) {
            const ptrdiff_t i = (ptrdiff_t)unit * BLOCK + l;
            const curve at = {.second = phi_at(&term, unit, AT(out.value + i)).second};
            const curve grad = {.first = (vec)AT(out.tangent + i)};
            real *sums = LINE(lines, unit * term.n_coefficients) + l;
            AT(out.grad_tangent + i) += at.second * grad.first;
            add_coefficient_grads(&term, unit, AT(out.value + i), at, grad, sums);
        }
}

/* Outputs that go smoothly to zero with a sample's contrast, as natcore.h describes.
 *
 * The taper is the last step of a job that gives outputs. No layer or term sees it: a later gain
 * control would undo it, and log p must stay a density on the gain-controlled samples.
 * A sample's "energy" is its mean square once centered, over the square of taper_contrast. */
#pragma once
#include "walker.h"

/* 3 e^2 - 2 e^3, and exactly 1 from an energy of 1 up. An energy that overflowed may be NaN. */
INLINE vec taper_at(vec energy) {
    const vec rising = at_least(energy, 0);
    return CHOOSE(energy < 1, rising * rising * (3 - 2 * rising), splat(1));
}

INLINE vec taper_slope_at(vec energy) {
    return CHOOSE(energy < 1, 6 * energy * (1 - energy), splat(0));
}

INLINE const gain_record *first_gain(const walker *w) { return w->layers[0].own; }

INLINE int is_tapered(const walker *w) {
    return w->layers[0].kind == &gain_kind && first_gain(w)->weights.taper_contrast > 0;
}

/* What brings the centered samples to units of taper_contrast. */
INLINE vec energy_scale(const gain_record *gain, int lane) {
    return 1 / (AT(gain->units + lane) * gain->weights.taper_contrast);
}

/* Of the samples that the first layer has just taken. */
static void find_energies(const walker *w, real energies[BLOCK]) {
    const gain_record *gain = first_gain(w);
    const int n_inputs = w->layers[0].n_inputs;
    EACH_VECTOR (l, w->width) {
        const vec scale = energy_scale(gain, l);
        vec squares = splat(0);
        for (int i = 0; i < n_inputs; i++) {
            const vec value = AT(LINE(gain->centred, i) + l) * scale;
            squares += value * value;
        }
        AT(energies + l) = squares / (real)n_inputs;
    }
}

/* Multiply a panel that is shaped like the last layer's outputs by each sample's taper. */
static void apply_taper(const walker *w, const real energies[BLOCK], real *panel) {
    const int n_outputs = w->layers[w->n_layers - 1].n_outputs;
    EACH_VECTOR (l, w->width) scale_samples(panel, n_outputs, l, taper_at(AT(energies + l)));
}

/* After walk_forward, and after all that needs the last layer's own values. */
static void taper_outputs(walker *w) {
    if (!is_tapered(w)) return;
    real energies[BLOCK];
    find_energies(w, energies);
    apply_taper(w, energies, top(w)->value);
}

/* Add weight times the gradient of the energy to the input's pull, for one vector of samples. */
static void add_energy_gradient(walker *w, int lane, vec weight) {
    const gain_record *gain = first_gain(w);
    const int n_inputs = w->layers[0].n_inputs;
    const vec scale = energy_scale(gain, lane);
    const vec factor = 2 * weight / (n_inputs * gain->weights.taper_contrast);
    vec average = splat(0); /* which is not zero if a mean was subtracted after it */
    if (gain->weights.remove_dc)
        for (int i = 0; i < n_inputs; i++)
            average += AT(LINE(gain->centred, i) + lane) / (real)n_inputs;
    for (int i = 0; i < n_inputs; i++) {
        const vec value = (AT(LINE(gain->centred, i) + lane) - average) * scale;
        AT(LINE(bottom(w)->pull, i) + lane) += CHOOSE(weight == 0, splat(0), factor * value);
    }
}

/* As backward_from_pull, for a pull on the tapered outputs: the product rule. */
static void backward_from_tapered_pull(walker *w) {
    if (!is_tapered(w)) {
        backward_from_pull(w);
        return;
    }
    const int n_outputs = w->layers[w->n_layers - 1].n_outputs;
    real energies[BLOCK], on_taper[BLOCK];
    find_energies(w, energies);
    EACH_VECTOR (l, w->width)
        AT(on_taper + l) = inner_products(top(w)->pull, top(w)->value, n_outputs, l);
    apply_taper(w, energies, top(w)->pull);
    backward_from_pull(w);
    EACH_VECTOR (l, w->width)
        add_energy_gradient(w, l, AT(on_taper + l) * taper_slope_at(AT(energies + l)));
}

/* Outputs that go smoothly to zero with a sample's contrast, as natcore.h describes.
 *
 * The taper is the last step of a job that gives outputs. No layer or term sees it: a later gain
 * control would undo it, and log p must stay a density on the gain-controlled samples.
 * A sample's "energy" is its mean square once centered, over the square of taper_contrast. */
#pragma once
#include "executor.h"

/* 3 e^2 - 2 e^3, and exactly 1 from an energy of 1 up. An energy that overflowed may be NaN. */
INLINE vec taper_at(vec energy) {
    const vec rising = at_least(energy, 0);
    return CHOOSE(energy < 1, rising * rising * (3 - 2 * rising), splat(1));
}

INLINE vec taper_slope_at(vec energy) {
    return CHOOSE(energy < 1, 6 * energy * (1 - energy), splat(0));
}

INLINE const gain_state *first_gain(const executor *exec) { return exec->layers[0].state; }

INLINE int is_tapered(const executor *exec) {
    return exec->layers[0].kind == &gain_kind && first_gain(exec)->weights.taper_contrast > 0;
}

/* What brings the centered samples to units of taper_contrast. */
INLINE vec energy_scale(const gain_state *gain, int lane) {
    return 1 / (AT(gain->units + lane) * gain->weights.taper_contrast);
}

/* Of the samples that the first layer has just taken. */
static void find_energies(const executor *exec, real energies[BLOCK]) {
    const gain_state *gain = first_gain(exec);
    const int n_inputs = exec->layers[0].n_inputs;
    EACH_VECTOR (l, exec->width) {
        const vec scale = energy_scale(gain, l);
        vec squares = splat(0);
        for (int i = 0; i < n_inputs; i++) {
            const vec value = AT(LINE(gain->centered, i) + l) * scale;
            squares += value * value;
        }
        AT(energies + l) = squares / (real)n_inputs;
    }
}

/* Multiply a panel that is shaped like the last layer's outputs by each sample's taper. */
static void apply_taper(const executor *exec, const real energies[BLOCK], real *panel) {
    const int n_outputs = exec->layers[exec->n_layers - 1].n_outputs;
    EACH_VECTOR (l, exec->width) scale_samples(panel, n_outputs, l, taper_at(AT(energies + l)));
}

/* After forward_pass, and after all that needs the last layer's own values. */
static void taper_outputs(executor *exec) {
    if (!is_tapered(exec)) return;
    real energies[BLOCK];
    find_energies(exec, energies);
    apply_taper(exec, energies, top(exec)->value);
}

/* Add weight times the gradient of the energy to the input's grad, for one vector of samples. */
static void add_energy_gradient(executor *exec, int lane, vec weight) {
    const gain_state *gain = first_gain(exec);
    const int n_inputs = exec->layers[0].n_inputs;
    const vec scale = energy_scale(gain, lane);
    const vec factor = 2 * weight / (n_inputs * gain->weights.taper_contrast);
    vec average = splat(0); /* which is not zero if a mean was subtracted after it */
    if (gain->weights.remove_dc)
        for (int i = 0; i < n_inputs; i++)
            average += AT(LINE(gain->centered, i) + lane) / (real)n_inputs;
    for (int i = 0; i < n_inputs; i++) {
        const vec value = (AT(LINE(gain->centered, i) + lane) - average) * scale;
        AT(LINE(bottom(exec)->grad, i) + lane) += CHOOSE(weight == 0, splat(0), factor * value);
    }
}

/* As backward_from_grad_output, for a grad on the tapered outputs: the product rule. */
static void backward_through_taper(executor *exec) {
    if (!is_tapered(exec)) {
        backward_from_grad_output(exec);
        return;
    }
    const int n_outputs = exec->layers[exec->n_layers - 1].n_outputs;
    real energies[BLOCK], on_taper[BLOCK];
    find_energies(exec, energies);
    EACH_VECTOR (l, exec->width)
        AT(on_taper + l) = inner_products(top(exec)->grad, top(exec)->value, n_outputs, l);
    apply_taper(exec, energies, top(exec)->grad);
    backward_from_grad_output(exec);
    EACH_VECTOR (l, exec->width)
        add_energy_gradient(exec, l, AT(on_taper + l) * taper_slope_at(AT(energies + l)));
}

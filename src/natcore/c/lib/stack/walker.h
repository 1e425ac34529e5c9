/* Walking a piece of samples up and down a stack. Junction i is the input of layer i. */
#pragma once
#include "gradient.h"
#include "terms.h"

/* What a job will ask of the walk. */
typedef struct {
    int terms;
    int score;
    int tangents;
    int paired;
    const stack_gradient *gradient; /* or NULL */
} walk_needs;

typedef struct {
    int n_layers;
    int first_learned; /* n_layers if nothing is */
    real constant;
    const stack_gradient *gradient;
    int count, width; /* of the piece in hand */
    real *log_p;      /* one line */
    layer layers[NATCORE_MAX_LAYERS];
    real *slopes[NATCORE_MAX_LAYERS]; /* of each layer's term */
    junction junctions[NATCORE_MAX_LAYERS + 1];
} walker;

static int count_sound_layers(const natcore_stack *stack) {
    int n_sound = 0;
    for (; n_sound < MIN(stack->n_layers, NATCORE_MAX_LAYERS); n_sound++) {
        const natcore_stack_layer *given = &stack->layers[n_sound];
        const layer_kind *kind = kind_of(given);
        if (!kind || given->n_learned != kind->n_learned) break;
        if (given->n_inputs < 1 || given->n_outputs < 1) break;
        if (n_sound && given->n_inputs != stack->layers[n_sound - 1].n_outputs) break;
        if (!kind->is_sound(given) || !is_sound_term(&given->term)) break;
    }
    return n_sound;
}

INLINE int inputs_of(const natcore_stack *stack) { return stack->layers[0].n_inputs; }
INLINE int outputs_of(const natcore_stack *stack) {
    return stack->layers[stack->n_layers - 1].n_outputs;
}
INLINE junction *bottom(walker *w) { return &w->junctions[0]; }
INLINE junction *top(walker *w) { return &w->junctions[w->n_layers]; }
INLINE int has_term(const layer *self) { return self->given->term.is_present; }

static int find_first_learned(const natcore_stack *stack, const stack_gradient *gradient) {
    if (!gradient || !gradient->is_wanted) return stack->n_layers;
    int first = MIN(stack->n_fixed, stack->n_layers);
    while (first < stack->n_layers && !count_parameters(&stack->layers[first])) first++;
    return first;
}

/* The lowest junction whose pull the gradient needs, which is past the top if it needs none. */
static int find_lowest_pull(const natcore_stack *stack, int first_learned) {
    if (first_learned == stack->n_layers) return stack->n_layers + 1;
    const layer_kind *kind = kind_of(&stack->layers[first_learned]);
    return first_learned + (kind->learns_without_backward || !kind->n_learned);
}

static void plan_walker(walker *w, const natcore_stack *stack, walk_needs needs, arena *memory) {
    w->n_layers = stack->n_layers;
    w->constant = stack->constant;
    w->gradient = needs.gradient;
    w->first_learned = find_first_learned(stack, needs.gradient);
    w->log_p = TAKE(memory, real, BLOCK);
    const int lowest_for_gradient = find_lowest_pull(stack, w->first_learned);
    const int lowest_pull = needs.score ? 0 : lowest_for_gradient;
    for (int i = 0; i <= stack->n_layers; i++) {
        const int n = i ? stack->layers[i - 1].n_outputs : inputs_of(stack);
        junction *j = &w->junctions[i];
        j->value = take_panel(memory, n);
        j->pull = take_panel_if(i >= lowest_pull, memory, n);
        j->tangent = take_panel_if(needs.tangents, memory, n);
        j->pull_tangent = take_panel_if(needs.tangents && i >= lowest_for_gradient, memory, n);
    }
    for (int i = 0; i < stack->n_layers; i++) {
        const natcore_stack_layer *given = &stack->layers[i];
        layer *self = &w->layers[i];
        *self = (layer){.kind = kind_of(given),
                        .given = given,
                        .n_inputs = given->n_inputs,
                        .n_outputs = given->n_outputs,
                        .in = &w->junctions[i],
                        .out = &w->junctions[i + 1],
                        .paired = needs.paired,
                        .runs_backward = i >= lowest_pull,
                        .runs_tangent = needs.tangents,
                        .runs_backward_tangent = needs.tangents && i >= lowest_for_gradient,
                        .own = take_record(memory)};
        if (i >= w->first_learned) {
            self->account = needs.gradient->places[i].account;
            self->line = needs.gradient->places[i].line;
        }
        if (self->kind->plan) self->kind->plan(self, memory);
        w->slopes[i] =
            take_panel_if(needs.terms && has_term(self), memory, count_slope_lines(self));
    }
}

static void prepare_walker(walker *w) {
    for (int i = 0; i < w->n_layers; i++)
        if (w->layers[i].kind->prepare) w->layers[i].kind->prepare(&w->layers[i]);
}

/* For a caller that fills in the input's panel itself. */
INLINE void take_up(walker *w, piece part) {
    w->count = part.count;
    w->width = part.width;
    bottom(w)->rows = NULL;
}

/* The rows must last as long as the walk. */
static void take_up_rows(walker *w, piece part, const real *rows) {
    take_up(w, part);
    rows_to_panel(rows, w->layers[0].n_inputs, part.width, bottom(w)->value);
    bottom(w)->rows = rows;
}

/* List the samples for which the first layer gave only zeros, and return how many there are. */
static int find_blanks(const walker *w, int blanks[BLOCK]) {
    const real *outputs = w->junctions[1].value;
    const int n_outputs = w->layers[0].n_outputs;
    int n_blanks = 0;
    for (int lane = 0; lane < w->count; lane++) {
        int i = 0;
        while (i < n_outputs && LINE(outputs, i)[lane] == 0) i++;
        if (i == n_outputs) blanks[n_blanks++] = lane;
    }
    return n_blanks;
}

/* From the first layer's values to all the others. */
static void forward_from_second(walker *w) {
    int blanks[BLOCK];
    const int n_blanks = find_blanks(w, blanks);
    for (int i = 1; i < w->n_layers; i++) {
        const layer *self = &w->layers[i];
        self->kind->forward(self, w->width);
        for (int k = 0; k < n_blanks; k++)
            for (int unit = 0; unit < self->n_outputs; unit++)
                LINE(self->out->value, unit)[blanks[k]] = 0;
    }
}

static void walk_forward(walker *w) {
    w->layers[0].kind->forward(&w->layers[0], w->width);
    forward_from_second(w);
}

/* From the values to log p, and to the slopes that the backward walk starts from. */
static void sum_terms(walker *w) {
    EACH_VECTOR (l, w->width) AT(w->log_p + l) = splat(w->constant);
    for (int i = 0; i < w->n_layers; i++)
        if (w->slopes[i]) apply_term(&w->layers[i], w->width, w->log_p, w->slopes[i]);
}

/* The same, at less cost, where log p itself is of no use. */
static void find_slopes(walker *w) {
    for (int i = 0; i < w->n_layers; i++)
        if (w->slopes[i]) apply_term(&w->layers[i], w->width, NULL, w->slopes[i]);
}

INLINE void clear_lanes(real *panel, int features, int width) {
    EACH_ENTRY (i, features, width) AT(panel + i) = splat(0);
}

/* Add the terms' pulls to one that the caller has put at the top, and pass them down. */
static void backward_from_pull(walker *w) {
    const int width = w->width;
    for (int i = w->n_layers - 1; i >= 0 && w->layers[i].out->pull; i--) {
        const layer *self = &w->layers[i];
        const real *slope = w->slopes[i];
        real *pull = self->out->pull;
        if (slope)
            EACH_ENTRY (at, self->n_outputs, width) AT(pull + at) += AT(slope + at);
        if (self->runs_backward) self->kind->backward(self, width);
    }
}

static void walk_backward(walker *w) {
    if (!top(w)->pull) return;
    clear_lanes(top(w)->pull, w->layers[w->n_layers - 1].n_outputs, w->width);
    backward_from_pull(w);
}

/* From the input's panel to the score, which is its pull. */
static void find_score(walker *w) {
    walk_forward(w);
    find_slopes(w);
    walk_backward(w);
}

/* After the backward walk, enter the gradient of the sum of residual * log p. Layers below
 * `first_entered` enter their terms alone, and leave their own arrays to the caller. */
static void learn_from(walker *w, desk *d, const residuals *r, int first_entered) {
    real *constant = LINE(d->lines, w->gradient->constant_line);
    EACH_VECTOR (l, w->width) AT(constant + l) += AT(r->exact + l);
    for (int i = w->first_learned; i < w->n_layers; i++) {
        const layer *self = &w->layers[i];
        real *term_lines = LINE(d->lines, w->gradient->places[i].term_line);
        if (has_term(self)) learn_term(self, w->slopes[i], r->exact, w->width, term_lines);
        if (self->kind->learn && i >= first_entered) self->kind->learn(self, d, r, w->width);
    }
}

static void learn(walker *w, desk *d, const residuals *r) { learn_from(w, d, r, 0); }

static void tangents_from(walker *w, int first) {
    for (int i = first; i < w->n_layers; i++) w->layers[i].kind->tangent(&w->layers[i], w->width);
}

/* Pass down the pull's tangent that the caller has put at the top, and learn on the way. */
static void learn_from_tangents(walker *w, desk *d) {
    const int width = w->width;
    real present[BLOCK];
    mark_present(w->count, present);
    for (int i = w->n_layers - 1; i >= w->first_learned; i--) {
        const layer *self = &w->layers[i];
        real *term_lines = LINE(d->lines, w->gradient->places[i].term_line);
        if (has_term(self)) learn_term_tangent(self, width, term_lines);
        if (self->runs_backward_tangent) self->kind->backward_tangent(self, width);
        if (self->kind->learn_tangent) self->kind->learn_tangent(self, d, present, width);
    }
}

/* After the backward walk, enter the gradient of tangent . score, with the input's tangent held
 * fixed. That is how the gradient of log p changes along the tangent. Spare lanes' must be zero. */
static void learn_along_tangent(walker *w, desk *d) {
    if (w->first_learned == w->n_layers) return;
    tangents_from(w, 0);
    clear_lanes(top(w)->pull_tangent, w->layers[w->n_layers - 1].n_outputs, w->width);
    learn_from_tangents(w, d);
}

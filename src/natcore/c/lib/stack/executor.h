/* Running a stack's passes on a piece of samples. buffers[i] is the input of layer i. */
#pragma once
#include "gradient.h"
#include "terms.h"

enum { PRODUCTS_PER_TANGENT = 2 }; /* outer products that a sample gives each matrix */

/* What a job will ask of the executor. */
typedef struct {
    int terms;
    int score;
    int tangents;
    const int8_weights *int8;       /* of the first layer, or NULL */
    const stack_gradient *gradient; /* or NULL */
} executor_needs;

typedef struct {
    int n_layers;
    int first_learned; /* n_layers if nothing is */
    real constant;
    const stack_gradient *gradient;
    int count, width; /* of the piece in hand */
    real *log_p;      /* one line */
    layer layers[NATCORE_MAX_LAYERS];
    real *slopes[NATCORE_MAX_LAYERS]; /* of each layer's term */
    buffers buffers[NATCORE_MAX_LAYERS + 1];
} executor;

static int count_valid_layers(const natcore_stack *stack) {
    int n_valid = 0;
    for (; n_valid < MIN(stack->n_layers, NATCORE_MAX_LAYERS); n_valid++) {
        const natcore_stack_layer *spec = &stack->layers[n_valid];
        const layer_kind *kind = kind_of(spec);
        if (!kind || spec->n_learned != kind->n_learned) break;
        if (spec->n_inputs < 1 || spec->n_outputs < 1) break;
        if (n_valid && spec->n_inputs != stack->layers[n_valid - 1].n_outputs) break;
        if (!kind->is_valid(spec) || !is_valid_term(&spec->term)) break;
    }
    return n_valid;
}

INLINE int inputs_of(const natcore_stack *stack) { return stack->layers[0].n_inputs; }
INLINE int outputs_of(const natcore_stack *stack) {
    return stack->layers[stack->n_layers - 1].n_outputs;
}
INLINE buffers *bottom(executor *exec) { return &exec->buffers[0]; }
INLINE buffers *top(executor *exec) { return &exec->buffers[exec->n_layers]; }
INLINE int has_term(const layer *self) { return self->spec->term.is_present; }

static int find_first_learned(const natcore_stack *stack, const stack_gradient *gradient) {
    if (!gradient || !gradient->is_wanted) return stack->n_layers;
    int first = MIN(stack->n_fixed, stack->n_layers);
    /* A copy learns nothing, but the stages below it need the grad's tangent to pass through. */
    if (first == 0 && kind_of(&stack->layers[0]) == &copy_kind) return 0;
    while (first < stack->n_layers && !count_parameters(&stack->layers[first])) first++;
    return first;
}

/* The lowest buffers whose grad is needed for the parameters; past the top if none is. */
static int find_lowest_grad(const natcore_stack *stack, int first_learned) {
    if (first_learned == stack->n_layers) return stack->n_layers + 1;
    const layer_kind *kind = kind_of(&stack->layers[first_learned]);
    return first_learned + (kind->accumulates_without_backward || !kind->n_learned);
}

static void plan_executor(executor *exec, const natcore_stack *stack, executor_needs needs,
                          arena *memory) {
    exec->n_layers = stack->n_layers;
    exec->constant = stack->constant;
    exec->gradient = needs.gradient;
    exec->first_learned = find_first_learned(stack, needs.gradient);
    exec->log_p = TAKE(memory, real, BLOCK);
    const int lowest_for_gradient = find_lowest_grad(stack, exec->first_learned);
    const int lowest_grad = needs.score ? 0 : lowest_for_gradient;
    for (int i = 0; i <= stack->n_layers; i++) {
        const int n = i ? stack->layers[i - 1].n_outputs : inputs_of(stack);
        buffers *here = &exec->buffers[i];
        here->value = take_panel(memory, n);
        here->grad = take_panel_if(i >= lowest_grad, memory, n);
        here->tangent = take_panel_if(needs.tangents, memory, n);
        here->grad_tangent = take_panel_if(needs.tangents && i >= lowest_for_gradient, memory, n);
    }
    for (int i = 0; i < stack->n_layers; i++) {
        const natcore_stack_layer *spec = &stack->layers[i];
        layer *self = &exec->layers[i];
        *self = (layer){.kind = kind_of(spec),
                        .spec = spec,
                        .n_inputs = spec->n_inputs,
                        .n_outputs = spec->n_outputs,
                        .in = &exec->buffers[i],
                        .out = &exec->buffers[i + 1],
                        .int8 = i == 0 && needs.int8 && needs.int8->n_matrices ? needs.int8 : NULL,
                        .runs_backward = i >= lowest_grad,
                        .runs_tangent = needs.tangents,
                        .runs_backward_tangent = needs.tangents && i >= lowest_for_gradient,
                        .state = take_state(memory)};
        if (i >= exec->first_learned) {
            self->matrix_index = needs.gradient->offsets[i].matrix_index;
            self->line = needs.gradient->offsets[i].line;
        }
        if (self->kind->plan) self->kind->plan(self, memory);
        exec->slopes[i] =
            take_panel_if(needs.terms && has_term(self), memory, count_slope_lines(self));
    }
}

/* A job's `prepare`, for any worker whose first member is an executor. */
static void prepare_executor(const void *task, void *worker) {
    (void)task;
    executor *exec = worker;
    for (int i = 0; i < exec->n_layers; i++)
        if (exec->layers[i].kind->prepare) exec->layers[i].kind->prepare(&exec->layers[i]);
}

/* For a caller that fills in the input's panel itself. */
INLINE void set_piece(executor *exec, piece part) {
    exec->count = part.count;
    exec->width = part.width;
    bottom(exec)->rows = NULL;
    bottom(exec)->rounded = NULL;
}

/* The rows must last until the piece's last pass. */
static void load_rows(executor *exec, piece part, const real *rows) {
    set_piece(exec, part);
    rows_to_panel(rows, exec->layers[0].n_inputs, part.width, bottom(exec)->value);
    bottom(exec)->rows = rows;
}

/* Whether the first layer can take these samples' bytes as they are. */
INLINE int takes_stored(const executor *exec, const natcore_samples *samples) {
    return samples->int8 && exec->layers[0].int8 && exec->layers[0].kind == &linear_kind;
}

/* If so, this spares the input's panel, which is left unset. A gradient needs the rows too. */
static void load_stored(executor *exec, piece part, const unsigned_factor *rounded,
                        const real *rows) {
    set_piece(exec, part);
    bottom(exec)->rounded = rounded;
    bottom(exec)->rows = rows;
}

/* List the samples for which the first layer gave only zeros, and return how many there are. */
static int find_blanks(const executor *exec, int blanks[BLOCK]) {
    const real *outputs = exec->buffers[1].value;
    const int n_outputs = exec->layers[0].n_outputs;
    int n_blanks = 0;
    for (int lane = 0; lane < exec->count; lane++) {
        int i = 0;
        while (i < n_outputs && LINE(outputs, i)[lane] == 0) i++;
        if (i == n_outputs) blanks[n_blanks++] = lane;
    }
    return n_blanks;
}

/* From the first layer's values to all the others. */
static void forward_from_second(executor *exec) {
    int blanks[BLOCK];
    const int n_blanks = find_blanks(exec, blanks);
    for (int i = 1; i < exec->n_layers; i++) {
        const layer *self = &exec->layers[i];
        self->kind->forward(self, exec->width);
        for (int k = 0; k < n_blanks; k++)
            for (int unit = 0; unit < self->n_outputs; unit++)
                LINE(self->out->value, unit)[blanks[k]] = 0;
    }
}

static void forward_pass(executor *exec) {
    exec->layers[0].kind->forward(&exec->layers[0], exec->width);
    forward_from_second(exec);
}

/* From the values to log p, and to the slopes that the backward pass starts from. */
static void sum_terms(executor *exec) {
    EACH_VECTOR (l, exec->width) AT(exec->log_p + l) = splat(exec->constant);
    for (int i = 0; i < exec->n_layers; i++)
        if (exec->slopes[i])
            apply_term(&exec->layers[i], exec->width, exec->log_p, exec->slopes[i]);
}

/* The same, at less cost, where log p itself is of no use. */
static void find_slopes(executor *exec) {
    for (int i = 0; i < exec->n_layers; i++)
        if (exec->slopes[i]) apply_term(&exec->layers[i], exec->width, NULL, exec->slopes[i]);
}

INLINE void clear_lanes(real *panel, int features, int width) {
    EACH_ENTRY (i, features, width) AT(panel + i) = splat(0);
}

/* Add the terms' grads to one that the caller has put at the top, and pass them down. */
static void backward_from_grad_output(executor *exec) {
    const int width = exec->width;
    for (int i = exec->n_layers - 1; i >= 0 && exec->layers[i].out->grad; i--) {
        const layer *self = &exec->layers[i];
        const real *slope = exec->slopes[i];
        real *grad = self->out->grad;
        if (slope)
            EACH_ENTRY (at, self->n_outputs, width) AT(grad + at) += AT(slope + at);
        if (self->runs_backward) self->kind->backward(self, width);
    }
}

static void backward_pass(executor *exec) {
    if (!top(exec)->grad) return;
    clear_lanes(top(exec)->grad, exec->layers[exec->n_layers - 1].n_outputs, exec->width);
    backward_from_grad_output(exec);
}

/* From the input's panel to the score, which is its grad. */
static void find_score(executor *exec) {
    forward_pass(exec);
    find_slopes(exec);
    backward_pass(exec);
}

/* After the backward pass, write the gradient of the sum of residual * log p. Layers below
 * `first_written` write their terms alone, and leave their own arrays to the caller. */
static void accumulate_from(executor *exec, accumulator_writer *writer, const residuals *r,
                            int first_written) {
    real *constant = LINE(writer->lines, exec->gradient->constant_line);
    EACH_VECTOR (l, exec->width) AT(constant + l) += AT(r->exact + l);
    for (int i = exec->first_learned; i < exec->n_layers; i++) {
        const layer *self = &exec->layers[i];
        real *term_lines = LINE(writer->lines, exec->gradient->offsets[i].term_line);
        if (has_term(self))
            accumulate_term(self, exec->slopes[i], r->exact, exec->width, term_lines);
        if (self->kind->accumulate && i >= first_written)
            self->kind->accumulate(self, writer, r, exec->width);
    }
}

static void accumulate(executor *exec, accumulator_writer *writer, const residuals *r) {
    accumulate_from(exec, writer, r, 0);
}

static void tangents_from(executor *exec, int first) {
    for (int i = first; i < exec->n_layers; i++)
        exec->layers[i].kind->tangent(&exec->layers[i], exec->width);
}

/* Pass down the grad's tangent that the caller has put at the top, and accumulate on the way. */
static void accumulate_from_tangents(executor *exec, accumulator_writer *writer) {
    const int width = exec->width;
    real present[BLOCK];
    mark_present(exec->count, present);
    for (int i = exec->n_layers - 1; i >= exec->first_learned; i--) {
        const layer *self = &exec->layers[i];
        real *term_lines = LINE(writer->lines, exec->gradient->offsets[i].term_line);
        if (has_term(self)) accumulate_term_tangent(self, width, term_lines);
        if (self->runs_backward_tangent) self->kind->backward_tangent(self, width);
        if (self->kind->accumulate_tangent)
            self->kind->accumulate_tangent(self, writer, present, width);
    }
}

/* After the backward pass, write the gradient of tangent . score, with the input's tangent held
 * fixed. That is how the gradient of log p changes along the tangent. Spare lanes' must be zero. */
static void accumulate_along_tangent(executor *exec, accumulator_writer *writer) {
    if (exec->first_learned == exec->n_layers) return;
    tangents_from(exec, 0);
    clear_lanes(top(exec)->grad_tangent, exec->layers[exec->n_layers - 1].n_outputs, exec->width);
    accumulate_from_tangents(exec, writer);
}

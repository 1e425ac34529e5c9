/* Exact score matching, for filters and then a pool, whose Hessian's trace has a closed form.
 * Let y = W x and u = V y^2, let phi1 and phi2 be the derivatives of phi in u, and let a = V' phi1
 * and G = W W'. With * for the product of elements,
 *
 *     score = 2 W' (a * y)
 *     trace = 2 sum_i a_i G_ii + 4 sum_h phi2_h (V_h * y)' G (V_h * y)
 *
 * and the loss is |score|^2 / 2 + trace. On a sphere in d dimensions, with rho = x . score, the
 * radial part (rho^2 / 2 + d rho + 4 sum_h phi2_h u_h^2) / |x|^2 is subtracted.
 *
 * The backward pass gives the score. The trace's gradient has the shape of a
 * tangent pass along the score, with more terms, so it takes over the panels of one. */
#pragma once
#include "../stack/objective.h"
#include "../sums/moments.h"
#include "denoising.h"

typedef struct {
    objective_task base;
    int on_sphere;
    int diagonal_line;
    moments moments;
} exact_task;

typedef struct {
    objective_worker base;
    real *phi2, *q;
    real *sub_gram, *p, *z;
    real *direct_grad; /* of the loss in y, through q */
    real *present;
    real *inverse_square, *outwards; /* on the sphere, 1 / |x|^2 and x' score; else 0 */
} exact_worker;

INLINE const layer *filters_of(const exact_worker *w) { return &w->base.exec.layers[0]; }
INLINE const layer *pools_of(const exact_worker *w) { return &w->base.exec.layers[1]; }
INLINE pooled_squares squares_of(const exact_worker *w) {
    return *(pooled_squares *)pools_of(w)->state;
}

static void exact_plan(const void *task, void *worker, arena *memory) {
    const objective_task *t = task;
    exact_worker *w = worker;
    const int n_filters = t->stack->layers[0].n_outputs;
    const int n_units = outputs_of(t->stack);
    plan_objective(t, &w->base, (executor_needs){.score = 1, .tangents = 1}, memory);
    w->phi2 = take_panel(memory, n_units);
    w->q = take_panel(memory, n_units);
    w->sub_gram = TAKE(memory, real, (size_t)n_filters * n_filters);
    w->p = take_panel(memory, n_filters);
    w->z = take_panel(memory, n_filters);
    w->direct_grad = take_panel(memory, n_filters);
    w->present = TAKE(memory, real, BLOCK);
    w->inverse_square = TAKE(memory, real, BLOCK);
    w->outwards = TAKE(memory, real, BLOCK);
}

/* Find phi2, and the slopes that the backward pass starts from. Spare lanes get zeros. */
static void find_phi_derivatives(exact_worker *w, int width) {
    const natcore_term term = pools_of(w)->spec->term;
    const real *t = pools_of(w)->out->value;
    const real *u = squares_of(w).sums;
    const real *present = w->present;
    real *slopes = w->base.exec.slopes[1];
    real *phi2 = w->phi2;
    for (int unit = 0; unit < pools_of(w)->n_outputs; unit++)
        EACH_VECTOR (l, width) {
            const ptrdiff_t i = (ptrdiff_t)unit * BLOCK + l;
            const curve phi = phi_at(&term, unit, AT(t + i));
            const vec t_slope = 1 / (1 + AT(u + i));
            AT(slopes + i) = AT(present + l) * phi.first;
            AT(phi2 + i) = AT(present + l) * (phi.second - phi.first) * t_slope * t_slope;
        }
}

/* Find a unit's q = p' G p, with p = V_h * y, through its non-zero weights. */
static void find_curvature(const exact_task *t, exact_worker *w, const pooling *v, int unit,
                           int width) {
    const moments *m = &t->moments;
    const int n = m->filters.n_rows;
    const int *listed = v->filter + v->start[unit];
    const int full = is_full(v->start[unit + 1] - v->start[unit], n);
    const int k = full ? n : v->start[unit + 1] - v->start[unit];
    const real *weights = v->weights.values + (ptrdiff_t)unit * n;
    const real *y = filters_of(w)->out->value;
    real *p = w->p;
    real *z = w->z;
    for (int a = 0; a < k; a++) {
        const int i = full ? a : listed[a];
        const real weight = weights[i];
        EACH_REGISTER (l, width) AT(LINE(p, a) + l) = weight * AT(LINE(y, i) + l);
        for (int b = 0; b < k && !full; b++)
            w->sub_gram[(ptrdiff_t)a * k + b] = m->gram[i * m->step + listed[b]];
    }
    const matrix gram =
        full ? padded_matrix(m->gram, n, n, m->step) : dense_matrix(w->sub_gram, k, k);
    gemm(panel_product(gram, p, width, z));

    vec q[BLOCK / LANES] = {0};
    for (int a = 0; a < k; a++)
        EACH_REGISTER (l, width) q[l / LANES] += AT(LINE(p, a) + l) * AT(LINE(z, a) + l);
    EACH_REGISTER (l, width) AT(LINE(w->q, unit) + l) = q[l / LANES];
    if (!t->base.gradient.is_wanted) return;

    const real *phi2 = LINE(w->phi2, unit);
    for (int a = 0; a < k; a++) {
        const int i = full ? a : listed[a];
        const real weight = 8 * weights[i];
        real *grad = LINE(w->direct_grad, i);
        EACH_REGISTER (l, width) AT(grad + l) += weight * AT(phi2 + l) * AT(LINE(z, a) + l);
    }
}

INLINE real gram_diagonal(const exact_task *t, int i) {
    return t->moments.gram[i * (t->moments.step + 1)];
}

static void add_loss(const exact_task *t, exact_worker *w, int width) {
    const buffers in = *filters_of(w)->in;
    const pooled_squares p = squares_of(w);
    const int n_inputs = filters_of(w)->n_inputs;
    const int n_units = pools_of(w)->n_outputs;
    EACH_VECTOR (l, width) {
        vec trace = 4 * inner_products(w->phi2, w->q, n_units, l);
        for (int i = 0; i < filters_of(w)->n_outputs; i++)
            trace += 2 * gram_diagonal(t, i) * AT(LINE(p.square_grad, i) + l);
        vec loss = inner_products(in.grad, in.grad, n_inputs, l) / 2 + trace;
        vec inverse_square = splat(0);
        vec outwards = splat(0);
        if (t->on_sphere) {
            const vec square = inner_products(in.value, in.value, n_inputs, l);
            vec radial = splat(0);
            for (ptrdiff_t i = l; i < (ptrdiff_t)n_units * BLOCK; i += BLOCK)
                radial += 4 * AT(w->phi2 + i) * AT(p.sums + i) * AT(p.sums + i);
            inverse_square = CHOOSE(square > 0, 1 / square, splat(0));
            outwards = 2 * inner_products(p.sum_grad, p.sums, n_units, l);
            loss -= inverse_square * (outwards * (outwards / 2 + (real)n_inputs) + radial);
        }
        AT(w->inverse_square + l) = inverse_square;
        AT(w->outwards + l) = outwards;
        add_metric(&w->base, 0, l, loss);
    }
}

/* From the loss's derivative in phi1 through a, which is in sum_tangent, to its derivatives in u,
 * which goes to sum_grad_tangent, and in the coefficients. */
static void backward_through_phi(const exact_task *t, exact_worker *worker, int width) {
    const exact_worker *w = worker;
    const natcore_term term = pools_of(w)->spec->term;
    const pooled_squares p = squares_of(w);
    const real *outputs = pools_of(w)->out->value;
    const real n_inputs = filters_of(w)->n_inputs;
    real *lines = LINE(w->base.writer.lines, t->base.gradient.offsets[1].term_line);
    for (int unit = 0; unit < pools_of(w)->n_outputs; unit++)
        EACH_VECTOR (l, width) {
            const ptrdiff_t i = (ptrdiff_t)unit * BLOCK + l;
            const curve phi = phi_at(&term, unit, AT(outputs + i));
            const vec u = AT(p.sums + i);
            const vec t_slope = 1 / (1 + u);
            const vec phi2 = AT(w->phi2 + i);
            const vec phi3 =
                (phi.third - 3 * phi.second + 2 * phi.first) * t_slope * t_slope * t_slope;
            const vec here = AT(w->present + l);
            const vec inverse_square = AT(w->inverse_square + l);
            const vec outwards_grad = -2 * inverse_square * (AT(w->outwards + l) + n_inputs);
            const vec phi1_grad = here * (AT(p.sum_tangent + i) + outwards_grad * u);
            const vec phi2_grad = here * 4 * (AT(w->q + i) - inverse_square * u * u);
            const vec direct = outwards_grad * AT(p.sum_grad + i) - 8 * inverse_square * phi2 * u;
            AT(p.sum_grad_tangent + i) = direct + phi1_grad * phi2 + phi2_grad * phi3;

            const vec second_grad = phi2_grad * t_slope * t_slope;
            const curve grad = {.first = phi1_grad * t_slope - second_grad, .second = second_grad};
            real *sums = LINE(lines, unit * term.n_coefficients) + l;
            add_coefficient_grads(&term, unit, AT(outputs + i), phi, grad, sums);
        }
}

static void store_for_moments(const exact_task *t, exact_worker *w, piece part) {
    const moments *m = &t->moments;
    accumulator_writer *writer = &w->base.writer;
    real *y = filters_of(w)->out->value;
    store_panel(writer, y, m->filters.n_rows, m->y);
    store_panel(writer, w->phi2, m->pooling.n_rows, m->phi2);
    panel_to_rows(y, m->filters.n_rows, part.width, writer->left_rows);
    copy(writer->left_rows, part.count * m->step, m->y_rows + writer->place * m->step);
}

static void accumulate_exact(const exact_task *t, exact_worker *w, int width) {
    const layer *filters = filters_of(w);
    const layer *pools = pools_of(w);
    const buffers y = *filters->out;
    const pooled_squares p = squares_of(w);
    const real *direct_grad = w->direct_grad;
    accumulator_writer *writer = &w->base.writer;
    real *diagonal_grads = LINE(writer->lines, t->diagonal_line);
    copy(filters->in->grad, (ptrdiff_t)filters->n_inputs * BLOCK, filters->in->tangent);
    linear_tangent(filters, width);
    for (int filter = 0; filter < filters->n_outputs; filter++) {
        const real own_square = gram_diagonal(t, filter);
        EACH_VECTOR (l, width) {
            const ptrdiff_t i = (ptrdiff_t)filter * BLOCK + l;
            AT(p.square_tangent + i) = 2 * (AT(y.value + i) * AT(y.tangent + i) + own_square);
            AT(diagonal_grads + i) = 2 * AT(p.square_grad + i);
        }
    }
    pool(&p.weights, p.square_tangent, width, p.sum_tangent);
    backward_through_phi(t, w, width);
    squares_backward_tangent(pools, p, width);
    EACH_ENTRY (i, filters->n_outputs, width) AT(y.grad_tangent + i) += AT(direct_grad + i);
    squares_accumulate_tangent(pools, p, writer, w->present, width);
    linear_accumulate_tangent(filters, writer, w->present, width);
}

static void exact_work(const void *task, void *worker, int64_t item) {
    const exact_task *t = task;
    exact_worker *w = worker;
    const pooling weights = squares_of(w).weights;
    const piece part = begin_data(&t->base, &w->base, item);
    mark_present(part.count, w->present);
    load_rows(&w->base.exec, part, w->base.rows);
    forward_pass(&w->base.exec);
    find_phi_derivatives(w, part.width);
    backward_pass(&w->base.exec);
    clear_lanes(w->direct_grad, filters_of(w)->n_outputs, part.width);
    for (int unit = 0; unit < pools_of(w)->n_outputs; unit++)
        find_curvature(t, w, &weights, unit, part.width);
    add_loss(t, w, part.width);
    if (t->base.gradient.is_wanted) {
        accumulate_exact(t, w, part.width);
        store_for_moments(t, w, part);
    }
    end_piece(&w->base.writer);
}

static void exact_plan_shared(void *task, arena *memory) {
    exact_task *t = task;
    plan_moments(&t->moments, t->base.gradient.is_wanted, memory);
}

static int exact_before(void *task, int n_threads) {
    return prepare_moments(&((exact_task *)task)->moments, n_threads);
}

static int exact_after_round(void *task, int n_threads) {
    const exact_task *t = task;
    return t->base.gradient.is_wanted ? add_round_moments(&t->moments, n_threads) : NATCORE_OK;
}

static int exact_after(void *task, int n_threads) {
    exact_task *t = task;
    const accumulator *acc = &t->base.gradient.acc;
    if (!t->base.gradient.is_wanted) return NATCORE_OK;
    return finish_moments(&t->moments, acc->totals + t->diagonal_line, acc->matrices[0].result,
                          acc->matrices[1].result, n_threads);
}

static int has_closed_form(const natcore_stack *stack) {
    const natcore_stack_layer *layers = stack->layers;
    if (stack->n_layers != 2 || stack->n_fixed) return 0;
    if (kind_of(&layers[0]) != &linear_kind || layers[0].term.is_present) return 0;
    return kind_of(&layers[1]) == &pool_kind && layers[1].term.is_present;
}

static int run_exact_matching(const natcore_stack *stack, const natcore_samples *data,
                              const natcore_score_options *options, double *loss, void *gradient,
                              int n_threads) {
    static const summing_job steps = {.pieces = {.worker_size = sizeof(exact_worker),
                                                 .plan = exact_plan,
                                                 .prepare = prepare_executor,
                                                 .work = exact_work},
                                      .plan_shared = exact_plan_shared,
                                      .before = exact_before,
                                      .after_round = exact_after_round,
                                      .after = exact_after};
    if (!has_closed_form(stack)) return NATCORE_INVALID;
    const matrix filters = matrix_of(stack->layers[0].arrays[0]);
    const matrix pools = matrix_of(stack->layers[1].arrays[0]);
    const objective_sizes sizes = {
        .n_blocks = count_blocks(data->n), .n_products = PRODUCTS_PER_TANGENT, .divisor = data->n};
    exact_task task;
    accumulator *acc = &task.base.gradient.acc;
    init_objective(&task.base, stack, data, sizes, gradient);
    init_moments(&task.moments, filters, pools, acc, data->n);
    task.on_sphere = options->form == NATCORE_SPHERICAL;
    task.diagonal_line = add_lines(acc, gradient ? filters.n_rows : 0, NULL);

    double metrics[N_METRICS] = {0};
    const int status = sum_over_samples(&steps, &task, acc, metrics, n_threads);
    *loss = metrics[0] / data->n;
    return status;
}

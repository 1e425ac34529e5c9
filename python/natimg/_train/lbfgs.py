"""A stage solved by SciPy's L-BFGS-B on all the data at once, for small problems."""

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

import natcore
from natimg._train.loop import summed_loss
from natimg._train.run import Run
from natimg._train.stage import Stage
from natimg._utils.types import Array


def solve(run: Run, stage: Stage, start: natcore.Stack) -> natcore.Stack:
    """A checkpoint holds the stage only once it is complete."""
    found = run.once(stage.title.key, lambda: {"parameters": _solve(run, stage, start)})
    return start.unflatten(found["parameters"])


def _solve(run: Run, stage: Stage, start: natcore.Stack) -> Array:
    history = run.progress.history
    history[:] = [record for record in history if record["stage"] != stage.title.label]
    parameters = start.flatten()
    message = np.zeros(len(parameters) + 2, parameters.dtype)
    lower = np.full(len(parameters), np.nan)
    for _, part, _ in stage.moving(start):
        lower[part.place] = part.lower_bound
    free = ~np.isnan(lower)
    gradient, steady = message[:-2], stage.steady(start)

    def place(point: Array) -> tuple[natcore.Stack, list[Array]]:
        parameters[free] = point
        factors = [rows.restore(parameters) for rows in steady]
        return start.unflatten(parameters), factors

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        stack, all_factors = place(point)
        loss = summed_loss(run, stage, stack, None, message)
        for rows, factors in zip(steady, all_factors):
            rows.keep_tangent(gradient, parameters)
            rows.part.within(gradient)[:] *= factors
        return loss, gradient[free].astype(np.float64)

    step = 0

    def note(intermediate_result: OptimizeResult) -> None:
        nonlocal step
        step += 1
        bar.update()
        if stage.is_recorded(step):
            stage.record(run, bar, place(intermediate_result.x)[0], step, intermediate_result.fun)

    with stage.bar(run) as bar:
        result = minimize(
            loss_and_gradient,
            parameters[free].astype(np.float64),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(lower[free], np.inf),
            callback=note,
            options={"maxiter": stage.n_steps},
        )
        stack = place(result.x)[0]
        if not step or not stage.is_recorded(step):
            stage.record(run, bar, stack, step, float(result.fun))
    return parameters

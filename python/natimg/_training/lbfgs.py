"""A stage solved by SciPy's L-BFGS-B on all the data at once, for small problems."""

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

import natcore
from natimg._base.types import Array
from natimg._training.adam import keep_tangent, normalise, summed_loss
from natimg._training.run import Run
from natimg._training.stage import Stage


def solve(run: Run, stage: Stage, start: natcore.Block) -> natcore.Block:
    """A checkpoint holds the stage only once it is complete."""
    flat = run.once(stage.name, lambda: {"parameters": _solve(run, stage, start)})["parameters"]
    return start.unflatten(flat)


def _solve(run: Run, stage: Stage, start: natcore.Block) -> Array:
    history = run.progress.history
    history[:] = [record for record in history if record["stage"] != stage.name]
    parameters = start.flatten()
    message = np.zeros(len(parameters) + 2, parameters.dtype)
    lower = np.full(len(parameters), np.nan)
    for part, _, bound in stage.moving(start):
        lower[part] = bound
    free = ~np.isnan(lower)

    def place(point: Array) -> tuple[natcore.Block, Array | None]:
        parameters[free] = point
        block = start.unflatten(parameters)
        return block, normalise(block.pooling) if stage.unit_pooling else None

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        block, norms = place(point)
        loss = summed_loss(run, stage, block, None, message)
        if (pooling := start.unflatten(message[:-2]).pooling) is not None and norms is not None:
            keep_tangent(pooling, block.pooling)
            pooling /= norms
        return loss, message[:-2][free].astype(np.float64)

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
        block = place(result.x)[0]
        if not step or not stage.is_recorded(step):
            stage.record(run, bar, block, step, float(result.fun))
    return parameters

"""The training loop: Adam, on one process or many."""

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._training.run import Run, Stopped
from natimg._training.stage import Stage

_DECAY_SHARE = 0.4
_BETA2 = 0.99


def descend(run: Run, stage: Stage, start: natcore.Block) -> natcore.Block:
    """Take the stage's steps, or those that the run's checkpoint leaves to do."""
    if stage.name not in run.progress.results:
        flat = start.flatten()
        run.progress.results[stage.name] = {
            "parameters": flat,
            "moments": np.zeros((2, len(flat)), flat.dtype),
            "step": np.array(0),
            "losses": np.zeros(2),  # sum and count since the last record
        }
    state = run.progress.results[stage.name]
    parameters, losses = state["parameters"], state["losses"]
    if state["step"] == stage.n_steps:
        return start.unflatten(parameters)
    message = np.zeros(len(parameters) + 2, parameters.dtype)
    gradient, moving = message[:-2], stage.moving(start)
    slopes = start.unflatten(gradient)
    with stage.bar(run, int(state["step"])) as bar:
        for step in range(int(state["step"]), stage.n_steps):
            block = start.unflatten(parameters)
            loss = summed_loss(run, stage, block, step, message)
            # The parameters have just given a finite loss, so they are fit to be saved.
            run.save_if_due()
            with run.uninterrupted():
                if stage.unit_pooling:
                    keep_tangent(slopes.pooling, block.pooling)
                pace = min(1, (1 - step / stage.n_steps) / _DECAY_SHARE)
                for part, size, lower in moving:
                    natcore.adam_step(
                        parameters[part],
                        gradient[part],
                        *state["moments"][:, part],
                        step=step + 1,
                        step_size=size * pace,
                        beta2=_BETA2,
                        lower=lower,
                    )
                if stage.unit_pooling:
                    normalise(block.pooling)
                if stage.adjust:
                    stage.adjust(block, step + 1)
                losses += loss, 1
                state["step"] += 1
                if stage.is_recorded(step + 1):
                    mean = float(losses[0] / losses[1])
                    stage.record(run, bar, start.unflatten(parameters), step + 1, mean)
                    losses[:] = 0
            bar.update()
    stage.check(float(np.abs(parameters).max()), stage.n_steps)
    return start.unflatten(parameters)


def summed_loss(
    run: Run, stage: Stage, block: natcore.Block, step: int | None, message: Array
) -> float:
    """The ranks' mean loss. `message` gets their mean gradient, then two numbers of its own."""
    message[-2] = stage.objective.loss(block, step, message[:-2])
    message[-1] = bool(run.pending_signal)
    if run.team.size > 1:
        run.team.add(message)
        message /= run.team.size
    stage.check(float(message[-2]), step or 0)
    if message[-1]:
        raise Stopped(run.pending_signal or 15)
    return float(message[-2])


def keep_tangent(gradient: Array | None, unit_rows: Array | None) -> None:
    assert gradient is not None and unit_rows is not None
    gradient -= np.vecdot(gradient, unit_rows)[:, None] * unit_rows


def normalise(rows: Array | None) -> Array:
    """Scale the rows to norm 1 in place, and return the norms that they had."""
    assert rows is not None
    norms = np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-12)[:, None]
    rows /= norms
    return norms

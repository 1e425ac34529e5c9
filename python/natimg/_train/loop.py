"""The training loop: Adam, on one process or many."""

import signal
from dataclasses import replace

import numpy as np

import natcore
from natimg._train.orthogonal import orthogonal_step
from natimg._train.run import Run, Stopped
from natimg._train.stage import Stage
from natimg._utils.types import Array


def train_stage(run: Run, stage: Stage, start: natcore.Stack) -> natcore.Stack:
    """Take the stage's steps, or those that the run's checkpoint leaves to do."""
    key = run.prefix + stage.title.key
    if key not in run.progress.results:
        flat = start.flatten()
        run.progress.results[key] = {
            "parameters": flat,
            "moments": np.zeros((2, len(flat)), flat.dtype),
            "step": np.array(0),
            "losses": np.zeros(2),  # sum and count since the last record
        }
    state = run.progress.results[key]
    parameters, losses = state["parameters"], state["losses"]
    stack = start.unflatten(parameters)  # its arrays follow `parameters`, but not its constant
    if state["step"] == stage.n_steps:
        return stack
    message = np.zeros(len(parameters) + 2, parameters.dtype)
    gradient = message[:-2]
    moving, steady = stage.moving(start), stage.steady(start)

    def take_step(step: int) -> None:
        lr_factor = stage.schedule.lr_factor(step, stage.n_steps)
        for rows in steady:
            rows.keep_tangent(gradient, parameters)
        if stage.schedule.evens_gradients:
            np.divide(gradient, np.linalg.norm(gradient) or 1, out=gradient)
        for name, part, size in moving:
            if name in stage.orthogonal:
                own = map(part.within, (parameters, gradient, state["moments"][0]))
                orthogonal_step(*own, step_size=size * lr_factor, beta=stage.schedule.beta1)
                continue
            natcore.adam_step(
                parameters[part.place],
                gradient[part.place],
                *state["moments"][:, part.place],
                step=step + 1,
                step_size=size * lr_factor,
                beta1=stage.schedule.beta1,
                beta2=stage.schedule.beta2,
                lower=part.lower_bound,
            )
        for rows in steady:
            rows.restore(parameters)

    with stage.bar(run, int(state["step"])) as bar:
        for step in range(int(state["step"]), stage.n_steps):
            loss = summed_loss(run, stage, stack, step, message)
            # The parameters have just given a finite loss, so they are fit to be saved.
            run.save_if_due()
            with run.uninterrupted():
                take_step(step)
                stack = replace(stack, constant=float(parameters[-1]))
                if stage.adjust:
                    stage.adjust(stack, step + 1)
                losses += loss, 1
                state["step"] += 1
                if stage.is_recorded(step + 1):
                    stage.record(run, bar, stack, step + 1, float(losses[0] / losses[1]))
                    losses[:] = 0
            bar.update()
    stage.check(float(np.abs(parameters).max()), stage.n_steps)
    return stack


def summed_loss(
    run: Run, stage: Stage, stack: natcore.Stack, step: int | None, message: Array
) -> float:
    """The ranks' mean loss. `message` gets their mean gradient, then two numbers of its own."""
    message[-2] = stage.loss(stack, step, message[:-2])
    message[-1] = bool(run.pending_signal)
    if run.team.size > 1:
        run.team.allreduce(message)
        message /= run.team.size
    stage.check(float(message[-2]), step or 0)
    if message[-1]:
        raise Stopped(run.pending_signal or signal.SIGTERM)
    return float(message[-2])

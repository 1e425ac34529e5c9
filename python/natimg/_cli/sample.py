"""natimg sample"""

from argparse import Namespace

import numpy as np

from natimg import plot
from natimg._cli.inputs import say
from natimg._cli.outputs import check_outputs
from natimg._models.loading import load_or_pretrained
from natimg._report.figures import on_sheet
from natimg._report.rendering import rendered
from natimg._utils.files import replacing


def sample(arguments: Namespace) -> None:
    model = load_or_pretrained(arguments.model)
    kind = arguments.out.suffix.lower().removeprefix(".")
    kinds = ["npy", "png", "pdf"] if model.patch_shape_ else ["npy"]
    if kind not in kinds:
        raise ValueError(f"{arguments.out} must end in .{' or .'.join(kinds)}")
    check_outputs(arguments)
    samples, chains = model.sample(
        arguments.n, rng=arguments.seed, n_steps=arguments.steps, diagnostics=True
    )
    if not np.isfinite(samples).all():
        raise ValueError(f"the samples are not finite: {arguments.model} has no usable density")
    with replacing(arguments.out) as file:
        if kind == "npy":
            np.save(file, samples)
        else:
            shape = samples.shape[1:] if samples.ndim > 2 else model.patch_shape_
            patches = samples.reshape(-1, *shape)
            file.write(rendered(on_sheet(plot.images, patches), kind))
    figures = f"acceptance {chains.acceptance:.2f}, R-hat {chains.r_hat:.2f}"
    say(arguments, f"saved {arguments.out}: {figures}")

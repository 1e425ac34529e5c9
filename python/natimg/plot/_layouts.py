"""Filters as their fixed pools lay them out: in subspaces, or on a map."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg._models.energy_model import EnergyModel
from natimg.analysis._gabor_fits import GOOD_FIT, GaborFits, fit_gabors
from natimg.analysis._layers import patch_of
from natimg.layers import Neighborhoods, Subspaces
from natimg.plot._canvas import new_figure
from natimg.plot._images import images

_TILES_A_ROW = 20


def subspaces(model: EnergyModel, *, ax: Axes | None = None) -> Axes:
    """The best stimuli of the filters in each subspace, as a run with a gap after it.

    Parameters
    ----------
    model : fitted `ISA`, or other model with a `Subspaces` layer over its first filters
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 5000, 6, rng=0)
    >>> ax = plot.subspaces(natimg.ISA(16, n_steps=100, random_state=0).fit(small))
    """
    patch, pools = patch_of(model), model.fixed_pools_
    if not isinstance(pools, Subspaces):
        raise ValueError("this needs a model whose filters lie in subspaces, such as an ISA")
    features = model.features_.reshape(-1, *patch.shape)
    margins = [(0, 0)] * features.ndim
    margins[1 if patch.frames == 1 else 2] = (0, patch.rows // 2)  # between the rows of runs
    features = np.pad(features, margins, constant_values=np.nan)
    shape = features.shape[1:]
    runs = features.reshape(-1, pools.size, *shape)
    gaps = np.full_like(runs[:, :1], np.nan)
    tiles = np.concatenate([runs, gaps], axis=1).reshape(-1, *shape)[:-1]
    runs_a_row = min(max(1, _TILES_A_ROW // (pools.size + 1)), ceil(len(runs) ** 0.5))
    return images(tiles, columns=runs_a_row * (pools.size + 1), signed=True, ax=ax)


def topographic_map(
    model: EnergyModel, fits: GaborFits | None = None, *, fig: Figure | None = None
) -> Figure:
    """The filters' best stimuli on their map, beside their orientation, frequency and phase.

    A filter that a Gabor function fits badly is left white in those.

    Parameters
    ----------
    model : fitted `TopographicICA`, or other model with a `Neighborhoods` layer over its filters
    fits : what `analysis.fit_gabors` gives, optional
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> small = natimg.sample_patches([photo], 5000, 6, rng=0)
    >>> own = natimg.TopographicICA(16, n_steps=100, random_state=0).fit(small)
    >>> fig = plot.topographic_map(own)
    """
    shape, pools = patch_of(model).shape, model.fixed_pools_
    if not isinstance(pools, Neighborhoods):
        raise ValueError("this needs a model whose filters lie on a map, such as a TopographicICA")
    fits = fit_gabors(model) if fits is None else fits
    fig = new_figure(9, 6.2, fig)
    grid = fig.add_gridspec(3, 2, width_ratios=(2.3, 1))
    features = model.features_.reshape(-1, *shape)
    images(features, columns=pools.columns, signed=True, ax=fig.add_subplot(grid[:, 0]))
    maps = (
        ("orientation (°)", fits.orientation, "hsv", (0, 180)),
        ("frequency (cycles a pixel)", fits.frequency, "viridis", (0, None)),
        # A filter's sign is arbitrary, so phases half a cycle apart are the same.
        ("phase (°)", fits.phase % 180, "hsv", (0, 180)),
    )
    for row, (label, values, colors, limits) in enumerate(maps):
        ax = fig.add_subplot(grid[row, 1], xticks=[], yticks=[])
        known = np.where(fits.r_squared > GOOD_FIT, values, np.nan).reshape(pools.rows, -1)
        fig.colorbar(ax.imshow(known, colors, clim=limits, interpolation="none"), label=label)
    return fig

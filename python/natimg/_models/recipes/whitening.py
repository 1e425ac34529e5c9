"""Fitting the whitening of raw samples, or of a layer's outputs, over all ranks."""

from collections.abc import Callable

import numpy as np

from natimg._data.nodata import ADVICE_FOR_SAMPLES, check_no_marks
from natimg._data.rows import Rows
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._preprocessing import Domain, Preprocessing
from natimg.layers._whitening import Moments, Whitening, whitening_of

_SAMPLES_A_DIMENSION = 100  # twice as many give cleaner Gabors, and a higher error against noise
_FEWEST_SAMPLES = 50_000


def fit_whitening(
    run: Run,
    key: str,
    rows: Rows,
    *,
    remove_dc: bool,
    remove_mean: bool,
    features: Callable[[Array], Array] | None = None,
    floor: float = 0,
) -> Whitening:
    """Whiten the rows, or `features` of them. Variances below `floor` times the median are cut."""

    def moments(chunk: Array) -> Moments:
        for values in [chunk] if remove_dc else chunk.T:  # a vector's columns have their own units
            check_no_marks(values, ADVICE_FOR_SAMPLES)
        return Moments.of(chunk if features is None else features(chunk), remove_dc=remove_dc)

    def compute() -> dict[str, Array]:
        wanted = max(_FEWEST_SAMPLES, 0 if features else _SAMPLES_A_DIMENSION * rows.n_features)
        shard = run.team.shard(rows.sample(wanted, run.seed(key)), run.seed(key))
        totals: list[Array] = [np.zeros(())] * len(Moments._fields)
        for parts in shard.map(moments):
            totals = [total + part for total, part in zip(totals, parts)]
        found = whitening_of(
            Moments(*map(run.team.allreduce, totals)),
            rows.dtype,
            remove_dc=remove_dc,
            remove_mean=remove_mean,
            floor=floor,
        )
        mean = np.zeros(found.matrix.shape[1], rows.dtype) if found.mean is None else found.mean
        return {"matrix": found.matrix, "variances": found.variances, "mean": mean}

    found = run.once(key, compute)
    mean = found["mean"] if remove_mean else None
    return Whitening(found["matrix"], found["variances"], mean, remove_dc)


def fit_preprocessing(
    run: Run, train: Rows, n_components: int | None, domain: Domain, remove_dc: bool
) -> Preprocessing:
    """`n_components` None keeps every direction in which the data vary."""
    most = train.n_features - remove_dc
    if (n_components or 1) > most:
        once = " once their mean is removed" if remove_dc else ""
        raise ValueError(
            f"n_components is {n_components}, but samples of shape {train.sample_shape} "
            f"(n_features = {train.n_features}) have only {most} dimensions{once}"
        )
    run.say(f"whitening {len(train):,} samples")
    # No mean image is subtracted from patches, so that gain control can remove their contrast.
    found = fit_whitening(run, "whitening", train, remove_dc=remove_dc, remove_mean=not remove_dc)
    if (n_components or 1) > found.rank:
        raise ValueError(
            f"n_components is {n_components}, but the data vary in only {found.rank} dimensions"
        )
    return Preprocessing(found, int(n_components or found.rank), domain)

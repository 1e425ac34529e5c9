"""Principal components, and the gain control that is built on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._data.rows import Rows, without_flat
from natimg._data.stray import check_no_stray
from natimg._training.run import Run

_SAMPLES_A_DIMENSION = 100
_FEWEST_SAMPLES = 50_000
_HEADROOM = 1e6
_NEGLIGIBLE_VARIANCE = 1e-11  # of the largest: float32's rounding lies below it


@dataclass(frozen=True)
class Whitening:
    """`matrix` has a row for each direction in which the data vary, the strongest first."""

    matrix: Array
    variances: Array
    mean: Array | None
    remove_dc: bool

    @property
    def rank(self) -> int:
        return len(self.matrix)

    @property
    def inverse(self) -> Array:
        """``white @ inverse`` undoes the whitening, but for the mean."""
        return self.matrix * self.variances[:, None].astype(self.matrix.dtype)

    def gain(self, n_kept: int, n_norm: int) -> natcore.Gain:
        """The first `n_kept` coordinates, once the first `n_norm` have a mean square of 1."""
        return natcore.Gain.from_whitening(
            self.matrix[:n_kept],
            self.matrix[:n_norm] if n_norm else None,
            mean=self.mean,
            remove_dc=self.remove_dc,
        )


def fit_whitening(
    run: Run,
    name: str,
    rows: Rows,
    *,
    remove_dc: bool,
    remove_mean: bool,
    features: Callable[[Array], Array] | None = None,
    floor: float = 0,
) -> Whitening:
    """Whiten the rows, or `features` of them. Variances below `floor` times the median are cut."""

    def moments(chunk: Array) -> list[Array]:
        check_no_stray(chunk)
        x = (chunk if features is None else features(chunk)).astype(np.float64)
        if remove_dc:
            x = without_flat(x)
            x -= x.mean(axis=1, keepdims=True)
        return [np.array([len(x)]), x.sum(axis=0), x.T @ x]

    def compute() -> dict[str, Array]:
        wanted = max(_FEWEST_SAMPLES, 0 if features else _SAMPLES_A_DIMENSION * rows.n_features)
        shard = run.team.shard(rows.sample(wanted, run.seed(name)), run.seed(name))
        totals: list[Array] = [np.zeros(())] * 3
        for parts in shard.map(moments):
            totals = [total + part for total, part in zip(totals, parts)]
        (count,), sums, products = map(run.team.add, totals)
        if count <= max(len(sums), 9):
            flat = ", once flat ones are left out" * int(count < len(shard))
            raise ValueError(
                f"too few samples: {len(sums)} dimensions need more than {max(len(sums), 9)}, and "
                f"training has {count:.0f}{flat}"
            )
        mean = sums / count * remove_mean
        variances, directions = np.linalg.eigh(products / count - np.outer(mean, mean))
        rounding = 1e-14 * np.trace(products) / count
        least = max(_NEGLIGIBLE_VARIANCE * variances[-1], floor * np.median(variances), rounding)
        kept = np.flatnonzero(variances > least)[::-1]
        if not len(kept):
            raise ValueError(f"{name} is impossible: the samples do not vary")
        weakest, strongest = np.sqrt(variances[kept[[-1, 0]]])
        if max(strongest, 1 / weakest) > float(np.finfo(rows.dtype).max) / _HEADROOM:
            raise ValueError(
                f"the samples vary by about {strongest:.0e}, which is too near the end of "
                f"{rows.dtype}'s range: change their units"
            )
        directions = directions.T[kept]
        # An eigenvector's sign is arbitrary; fix it so that it does not depend on LAPACK's build.
        directions *= np.sign(directions[np.arange(len(kept)), np.abs(directions).argmax(axis=1)])[
            :, None
        ]
        return {
            "matrix": (directions / np.sqrt(variances[kept, None])).astype(rows.dtype),
            "variances": variances[kept],
            "mean": mean.astype(rows.dtype),
        }

    found = run.once(name, compute)
    return Whitening(
        found["matrix"], found["variances"], found["mean"] if remove_mean else None, remove_dc
    )

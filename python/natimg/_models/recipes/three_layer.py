"""The stages of Gutmann and Hyvärinen's model: layers 1 and 2, and then layer 3 on its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

import natcore
from natimg._data.rows import Rows
from natimg._models.recipes import int8, lower_layers
from natimg._models.recipes.health import warn_if_unlearned
from natimg._models.recipes.interleaving import deinterleaved, interleaved, interleaved_trainer
from natimg._models.recipes.three_layer_configs import LONG_STEPS, SHORT_STEPS, TrainingConfig
from natimg._models.recipes.tidy_pools import DiversityPenalty, then_pruning, with_modest_scale
from natimg._models.recipes.trainer import PROBE_SAMPLES, Trainer
from natimg._models.recipes.whitening import fit_whitening
from natimg._train.batches import UNSEEN, Batches
from natimg._train.checkpoint import FIRST_VERSION
from natimg._train.loader import BatchLoader
from natimg._train.stage import Adjustment, Stage, StepSizes, Title
from natimg._utils.types import Array
from natimg.layers._energy import best_offset, centered, error_against
from natimg.layers._gain import DEGENERATE_VARIANCE
from natimg.layers._linear import Linear, linear
from natimg.layers._preprocessing import Preprocessing
from natimg.layers._rectify import rectify
from natimg.layers._stacks import weights_of, with_top, without_terms
from natimg.layers._terms import thresholds, with_splines
from natimg.layers._whitening import Whitening
from natimg.objectives import NCE, Objective

_LOWER = Title(key="layers 1-2", label="layers 1-2")
_LOWER_FURTHER = Title(key="layers 1-2 further", label="layers 1-2")
_UPPER = Title(key="layer 3", label="layer 3")
_LOWER_CURVES = Title(key="layer 2 curves", label="layer 2 curves")
_UPPER_AGAIN = Title(key="layer 3 again", label="layer 3 again")
_UPPER_CURVES = Title(key="layer 3 curves", label="layer 3 curves")

_UPPER_QUANTILE = 0.75


@dataclass(frozen=True)
class ThreeLayers:
    """`lower` and `upper` are each a density (the paper's eqs. 5 and 6), with its own constant."""

    lower: natcore.Stack
    whitening: Whitening  # of layer 2
    upper: natcore.Stack
    joint_offset: float = 0.0
    former_bias3: Array | None = None  # if layer 3 was fitted anew, before it got splines

    @cached_property
    def to_z2(self) -> natcore.Stack:
        return _to_z2(self.lower, self.whitening)

    @property
    def joint(self) -> natcore.Stack:
        """Eq. 7."""
        constant = self.lower.constant + self.upper.constant + self.joint_offset
        layers = [*self.lower.layers, self.to_z2.layers[-1], *self.upper.layers]
        return natcore.Stack(layers, constant)

    def density(self, layer: int) -> natcore.Stack:
        """Eq. 5 or 6, as a function of the preprocessed patch."""
        if layer == 2:
            return self.lower
        return natcore.Stack([*self.to_z2.layers, *self.upper.layers], self.upper.constant)

    def errors(self, preprocessing: Preprocessing, x: Array) -> dict[str, float]:
        noise = preprocessing.unseen_noise(x)
        return {
            "layer2_error": error_against(self.density(2), x, noise),
            "layer3_error": error_against(self.density(3), x, noise),
            "joint_error": error_against(self.joint, x, noise),
        }


def _to_z2(lower: natcore.Stack, whitening: Whitening) -> natcore.Stack:
    gain = whitening.gain(whitening.rank, whitening.rank)
    return with_top(without_terms(lower), gain.to_layer("z2"))


def _moving(sizes: StepSizes, weights_move: bool) -> StepSizes:
    return {
        name: size for name, size in sizes.items() if weights_move or not name.endswith(".weights")
    }


@dataclass
class ThreeLayerRecipe:
    trainer: Trainer
    n_filters: int
    n_pools: int
    n_outputs: int
    noise_ratio: float
    noise_ratio3: float
    n_steps: int
    n_steps3: int
    tidies_pools: bool
    # If it holds enough samples, as bytes, layer 3 starts from those and not from the patches.
    _lower_loader: BatchLoader | None = field(default=None, init=False)

    def fit(self) -> ThreeLayers:
        lower = self._fit_lower(_LOWER, self._start_lower(), self.n_steps, self._config)
        if self.tidies_pools and not self.trainer.frozen:
            lower = with_modest_scale(lower)
            lower = replace(lower, constant=lower.constant + self._offset(lower, "lower"))
        model = self._add_upper(_UPPER, lower)
        if self.trainer.run.team.leads:
            self._warn_if_unlearned(model)
        return model

    def fit_further(self, model: ThreeLayers) -> ThreeLayers:
        """Layer 3 keeps its gain control, so that its weights keep their meaning."""
        if not {"y1", "y2"} <= set(self.trainer.frozen):
            lower = self._fit_lower(_LOWER_FURTHER, model.lower, self.n_steps, SHORT_STEPS)
            model = replace(model, lower=lower)
        return self._fit_upper(_UPPER, model, self.n_steps3, SHORT_STEPS)

    def fit_curves(self, model: ThreeLayers, together: bool) -> ThreeLayers:
        probe = self.trainer.probe()
        lower = with_splines(model.lower, probe)
        lower = self._fit_lower(_LOWER_CURVES, lower, -(-self.n_steps // 4), SHORT_STEPS, together)
        model = replace(model, lower=lower)
        if together and not self._keeps_upper(model):  # layer 3 has another input
            model = self._add_upper(_UPPER_AGAIN, lower)
            biases = model.upper.layers[-1].parameters["coefficients"]
            model = replace(model, former_bias3=biases.flatten())
        model = replace(model, upper=with_splines(model.upper, natcore.forward(model.to_z2, probe)))
        return self._fit_upper(_UPPER_CURVES, model, -(-self.n_steps3 // 3), SHORT_STEPS, together)

    def _keeps_upper(self, model: ThreeLayers) -> bool:
        return self.trainer.freezes(model.upper.layers[0])

    @property
    def _config(self) -> TrainingConfig:
        return SHORT_STEPS if self.trainer.run.progress.version == FIRST_VERSION else LONG_STEPS

    def _start_lower(self) -> natcore.Stack:
        trainer = self.trainer

        def start() -> dict[str, Array]:
            filters, x = lower_layers.start_filters(
                trainer, self.n_filters, self._config.ica_samples
            )
            first = natcore.Stack([linear(filters, "y1")])
            stack = lower_layers.with_pools(first, x, self.n_pools, trainer.run.rng("pools"))
            noise = trainer.preprocessing.draw_noise(trainer.noise("ica"), PROBE_SAMPLES, x)
            return {"flat": centered(stack, x, noise).flatten()}

        sizes = trainer.preprocessing.n_components, self.n_filters, self.n_pools
        shape = lower_layers.blank_lower(*sizes, trainer.train.dtype)
        return shape.unflatten(trainer.run.once(f"{_LOWER.key} start", start)["flat"])

    def _fit_lower(
        self,
        title: Title,
        start: natcore.Stack,
        n_steps: int,
        config: TrainingConfig,
        weights_move: bool = True,
    ) -> natcore.Stack:
        trainer = interleaved_trainer(self.trainer)
        loader = trainer.loader(title.key, trainer.needed_for(title.key, n_steps), n_steps)
        self._lower_loader = loader if trainer.multiplies_in_int8 else None
        objective: Objective = NCE(self.noise_ratio)
        if self.tidies_pools:
            objective = DiversityPenalty(objective)
        moves_pools = "y2" not in trainer.frozen
        adjust = self._repairs(title, n_steps, trainer.probe()) if moves_pools else None
        step_sizes = _moving(config.lower_steps(start.n_inputs, trainer.batch_size), weights_move)
        batches = trainer.batches(title.key, loader)
        stage = Stage(title, objective, batches, n_steps, step_sizes, (), adjust)
        stage = replace(stage, schedule=config.lower_schedule)
        stack = deinterleaved(trainer.optimize(stage, interleaved(start)))
        jitter = step_sizes.get("y2.weights", 0) * trainer.learning_rate
        return lower_layers.pruned(stack, jitter) if moves_pools else stack

    def _repairs(self, title: Title, n_steps: int, probe: Array) -> Adjustment | None:
        if title == _LOWER_FURTHER and self.tidies_pools:
            return then_pruning(lambda stack, step: None, n_steps)
        if title != _LOWER:
            return None
        run = self.trainer.run
        revive = lower_layers.reviver(run, n_steps, probe, self._config.revives_like_the_rest)
        return then_pruning(revive, n_steps) if self.tidies_pools else revive

    def _offset(self, density: natcore.Stack, key: str) -> float:
        probe = self.trainer.probe()
        return best_offset(density, probe, self.trainer.noise_like(key, probe))

    def _add_upper(self, title: Title, lower: natcore.Stack) -> ThreeLayers:
        trainer = self.trainer
        whitening = fit_whitening(
            trainer.run,
            f"whitening for {title.key}",
            trainer.train,
            remove_dc=True,
            remove_mean=True,
            features=trainer.prepare_through(lower),
            floor=DEGENERATE_VARIANCE,
        )
        to_z2, probe = _to_z2(lower, whitening), trainer.probe()
        data = natcore.forward(to_z2, probe)
        noise = natcore.forward(to_z2, trainer.noise_like(title.key, probe))
        filters = Linear(self.n_outputs).start(data, trainer.run.rng("layer 3 start"))
        units = rectify(self.n_outputs, name="y3")
        upper = natcore.Stack([replace(filters, name="drive3"), units])
        units = replace(units, term=thresholds(natcore.forward(upper, data), _UPPER_QUANTILE))
        upper = centered(natcore.Stack([upper.layers[0], units]), data, noise)
        model = ThreeLayers(lower, whitening, upper)
        return self._fit_upper(title, model, self.n_steps3, self._config)

    def _fit_upper(
        self,
        title: Title,
        model: ThreeLayers,
        n_steps: int,
        config: TrainingConfig,
        weights_move: bool = True,
    ) -> ThreeLayers:
        batches = self._upper_batches(title.key, model.to_z2, n_steps, config)
        step_sizes = _moving(config.upper_steps(self.trainer.batch_size, n_steps), weights_move)
        stage = Stage(
            title,
            NCE(self.noise_ratio3),
            batches,
            n_steps,
            step_sizes,
            schedule=config.upper_schedule,
        )
        upper = self.trainer.optimize(stage, model.upper)
        model = replace(model, upper=upper, joint_offset=0.0)
        return replace(model, joint_offset=self._offset(model.joint, "joint"))

    def _upper_samples(self, to_z2: natcore.Stack, n_wanted: int) -> tuple[Rows, int8.Forward]:
        """Rows, and the function that takes them to layer 3's input."""
        trainer, loader = self.trainer, self._lower_loader
        self._lower_loader = None  # so that its samples are freed afterward
        is_alone, n_needed = trainer.run.team.size == 1, min(n_wanted, len(trainer.train))
        if not (loader and is_alone and loader.holds_everything and loader.n_rows >= n_needed):
            return trainer.train, trainer.prepare_through(to_z2)
        held, stack = loader.everything(), interleaved(to_z2)
        assert isinstance(held, natcore.Int8)

        def prepare(numbers: Array) -> Array:
            chosen = replace(held, rows=held.rows[numbers[:, 0].astype(int)])
            return natcore.forward_int8(stack, chosen)

        return Rows(np.arange(len(held))[:, None], np.float64), prepare

    def _upper_batches(
        self, key: str, to_z2: natcore.Stack, n_steps: int, config: TrainingConfig
    ) -> Batches:
        """Layers 1 and 2 are fixed, so data and noise go through them once, and are kept."""
        trainer, run = self.trainer, self.trainer.run
        noise, held_out = trainer.noise(key), natcore.forward(to_z2, trainer.held_out)
        forward = natcore.forward_int8 if trainer.multiplies_in_int8 else natcore.forward
        trial = natcore.forward(to_z2, trainer.probe(int8.N_TRIAL_SAMPLES))
        is_compact = trainer.stores_in_int8 and int8.survives_rounding(trial)

        def drawn(first: int, count: int) -> Array:
            draws = replace(noise, first=first)
            return natcore.draw_noise(draws, count, to_z2.n_inputs, to_z2.dtype)

        def from_numbers(numbers: Array) -> Array:
            # Chunks of different shards can start at near numbers, so space their draws apart.
            return forward(to_z2, drawn(int(numbers[0, 0]) << 20, len(numbers)))

        def loader(
            name: str, rows: Rows, prepare: Callable[[Array], Array], ratio: float
        ) -> BatchLoader:
            size = max(1, round(trainer.batch_size * ratio))
            rows = rows.sample(n_steps * size, run.seed(name))
            return BatchLoader(
                run,
                name,
                rows,
                prepare,
                width=to_z2.n_outputs,
                n_steps=n_steps,
                batch_size=size,
                compact=is_compact,
                share_of_memory=1 / 2,
            )

        n_wanted = min(config.upper_samples, n_steps * trainer.batch_size)
        patches, prepare = self._upper_samples(to_z2, n_wanted)
        patches = patches.sample(config.upper_samples, run.seed(key))
        numbers = Rows(np.arange(config.upper_noise)[:, None], to_z2.dtype)
        data_loader = loader(key, patches, prepare, 1)
        noise_loader = loader(f"{key} noise", numbers, from_numbers, self.noise_ratio3)
        return Batches(
            run,
            key,
            data_loader,
            held_out,
            noise,
            noise_source=lambda batch, *_: noise_loader[batch.step or 0],
            held_out_noise=natcore.forward(to_z2, drawn(UNSEEN, PROBE_SAMPLES)),
        )

    def _warn_if_unlearned(self, model: ThreeLayers) -> None:
        x = self.trainer.held_out
        errors = model.errors(self.trainer.preprocessing, x)
        for number in (2, 3):
            outputs = natcore.forward(model.joint, x, f"y{number}")
            error = errors[f"layer{number}_error"]
            warn_if_unlearned(f"layer {number}", error, outputs, weights_of(model.joint, number))

"""Handing a fitted stack to other programs: natcore, PyTorch and C."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import natcore
from natimg._export.extras import require
from natimg._models.fitted import FittedStack, refuse_sigma
from natimg._models.sliding_window import Padding, check_sliding
from natimg._utils.files import replacing
from natimg._utils.types import PathLike
from natimg.layers._stacks import resolve_layer


class ExportableStack(FittedStack):
    def to_stack(
        self,
        layer: int | str | None = None,
        *,
        channels: int | None = None,
        sigma: float | None = None,
    ) -> natcore.Stack:
        """A copy of the layers and the log density, for natcore's functions.

        Parameters
        ----------
        layer : int or str, optional
            The last layer to include; by default the top.
        channels : int, optional
            One of `channels_`, for a convolutional model that has several forms.
        sigma : float, optional
            As in `feature_maps`.

        Returns
        -------
        natcore.Stack
            It takes raw samples, since it includes the preprocessing.
        """
        return deepcopy(self._up_to(layer, channels, sigma))

    def to_network(self) -> natcore.Network | natcore.Stack:
        """The forward pass from raw samples, as `natcore.forward` takes it."""
        return self.to_stack()

    def to_torch(
        self,
        layer: int | str | None = None,
        *,
        stride: int = 1,
        padding: Padding = "valid",
        sigma: float | None = None,
    ) -> Any:
        """A copy as a `torch.nn.Module`, which needs the "torch" extra.

        It takes (batch, channels, height, width) images of any size, and gives their
        `feature_maps` as (batch, units, rows, columns). A model of video has an axis of frames
        before the height and the rows. One of vectors takes (batch, features).

        The module's ``energy(images)`` is minus `score_samples`, summed over the windows, as
        (batch,). Its ``constrain()`` brings tuned weights back within their bounds.

        Parameters
        ----------
        layer : int or str, optional
            Counted from 1, or the name of an output such as "drive3"; by default the top.
        stride, padding, sigma
            As in `feature_maps`. The module of a model of noisy images also takes another `sigma`
            as a second argument: a number, or one for each image.

        Returns
        -------
        torch.nn.Module
        """
        self._check_fitted()
        check_sliding(stride, padding)
        require("torch")
        from natimg._export.torch_modules import DeepPriorModule, PatchModule

        name, own = resolve_layer(layer, self.layer_names_), self.preprocessing_
        if self._is_convolutional:
            if stride != 1:
                raise ValueError(
                    "the module of a convolutional model has the strides of its layers"
                )
            deviation = own.noise_deviation or 1
            return DeepPriorModule(
                self._forms(), name, own.unit(sigma) * deviation, deviation, own.remove_dc
            )
        refuse_sigma(sigma)
        return PatchModule(own.under(self.stack_), name, self.geometry_, stride, padding)

    def from_torch(self, module: Any) -> Self:
        """A copy of this model, with the weights of a module that its `to_torch` gave.

        It raises ValueError if a weight is not finite or is out of bounds, such as a negative
        pooling weight, or if the module's whitening is another model's.

        Parameters
        ----------
        module : torch.nn.Module

        Returns
        -------
        The new model.
        """
        self._check_fitted()
        require("torch")
        from natimg._export.torch_modules import tuned_stack

        model = deepcopy(self)
        if self._is_convolutional:
            for name, stack in model._forms().items():
                setattr(model, f"{name}_", tuned_stack(module, name, stack))
            return model
        whole = tuned_stack(module, "stack", model.preprocessing_.under(model.stack_))
        model.stack_ = replace(whole, layers=whole.layers[1:])
        return model

    def export(self, path: PathLike, *, channels: int | None = None) -> None:
        """Write `to_stack` as the flat file that `natcore_stack_view` reads in C.

        Parameters
        ----------
        path : path
        channels : int, optional
            As in `to_stack`.
        """
        content = self._exported(channels).to_bytes()
        with replacing(path) as file:
            file.write(content)

    def _exported(self, channels: int | None) -> natcore.Stack:
        return self._up_to(None, channels)

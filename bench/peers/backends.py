"""What differs between the libraries: compiling, gradients, random numbers and Adam."""

import time
from functools import partial
from typing import NamedTuple

import cpuinfo
import numpy as np
import pytest

import natcore

# The peers train in the fastest precision that this processor has for them.
HAS_BFLOAT16 = bool(
    {"avx512_bf16", "amx_bf16", "bf16"} & set(cpuinfo.get_cpu_info().get("flags", []))
)
PEER_PRECISIONS = ["float32", "bfloat16"] if HAS_BFLOAT16 else ["float32"]
OWN_PRECISIONS = ["float32", "int8"] if natcore.build_info().int8 else ["float32"]


class Adam(NamedTuple):
    """A step size and a lower bound, or None, for each parameter."""

    step_sizes: list
    lower_bounds: list
    beta1: float = 0.9
    beta2: float = 0.99


class Numpy:
    """It has no gradients, so it takes part only where none is needed."""

    xp = np
    array = staticmethod(np.asarray)

    def __init__(self, bfloat16=False):
        self.bfloat16 = bfloat16
        self.compile_seconds = 0

    def product(self, a, b):
        return a @ b

    def compiled(self, function):
        return function

    def compiled_draw(self, draw):
        """PyTorch's random numbers are slower when they are compiled."""
        return draw

    def _first_call_counted(self, function):
        """The first call counts as compilation, once, even if it makes other first calls."""
        is_first = True

        def counted(*arguments):
            nonlocal is_first
            before, start = self.compile_seconds, time.perf_counter()
            result = function(*arguments)
            if is_first:
                self.compile_seconds = before + time.perf_counter() - start
            is_first = False
            return result

        return counted


class Torch(Numpy):
    def __init__(self, bfloat16=False):
        import torch

        super().__init__(bfloat16)
        self.xp = torch
        self.array = torch.as_tensor
        self.softplus = torch.nn.functional.softplus

    def product(self, a, b):
        return (a.bfloat16() @ b.bfloat16()).float() if self.bfloat16 else a @ b

    def convolution(self, filters):
        """Returns a function from an image to the (filters, rows, columns) that lie within it."""
        weights = self.array(filters[:, None].copy())
        return lambda image: self.xp.nn.functional.conv2d(image[None, None], weights)[0]

    def normals(self, shape, seed):
        """Its generator has a state, and needs no seed."""
        return self.xp.randn(shape)

    def with_gradient(self, loss):
        """From loss(parameters, ...) to a function that gives the loss and its gradients."""
        forward = self.compiled(loss)

        def both(parameters, *arguments):
            value = forward([each.requires_grad_() for each in parameters], *arguments)
            return value.detach(), self.xp.autograd.grad(value, parameters)

        return both

    def stepper(self, loss, start, adam):
        """Returns step(lr_factor, ...), which takes a step of Adam and gives the parameters."""
        parameters = [self.array(each).clone().requires_grad_() for each in start]
        groups = [{"params": [each]} for each in parameters]
        optimizer = self.xp.optim.Adam(groups, betas=(adam.beta1, adam.beta2), fused=True)
        forward = self.compiled(loss)

        def step(lr_factor, *arguments):
            for group, size in zip(optimizer.param_groups, adam.step_sizes):
                group["lr"] = lr_factor * size
            optimizer.zero_grad()
            forward(parameters, *arguments).backward()
            optimizer.step()
            values = [each.detach() for each in parameters]
            for value, bound in zip(values, adam.lower_bounds):
                if bound is not None:
                    value.clamp_(min=bound)
            return values

        return step


class CompiledTorch(Torch):
    def __init__(self, bfloat16=False):
        super().__init__(bfloat16)
        self.xp.compiler.reset()

    def compiled(self, function):
        return self._first_call_counted(self.xp.compile(function, dynamic=False))

    def stepper(self, loss, start, adam):
        """The backward pass is compiled when it first runs, so the whole first step counts."""
        return self._first_call_counted(super().stepper(loss, start, adam))


class Jax(Numpy):
    def __init__(self, bfloat16=False):
        import jax

        super().__init__(bfloat16)
        self.jax = jax
        self.xp = jax.numpy
        self.array = jax.numpy.asarray
        self.softplus = jax.nn.softplus

    def product(self, a, b):
        if not self.bfloat16:
            return a @ b
        return self.xp.matmul(
            a.astype("bfloat16"), b.astype("bfloat16"), preferred_element_type="float32"
        )

    def convolution(self, filters):
        weights = self.array(filters.transpose(1, 2, 0)[:, :, None])
        convolve = partial(
            self.jax.lax.conv_general_dilated,
            window_strides=(1, 1),
            padding="VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return lambda image: convolve(image[None, :, :, None], weights)[0].transpose(2, 0, 1)

    def normals(self, shape, seed):
        return self.jax.random.normal(self.jax.random.key(seed), shape)

    def compiled(self, function, **options):
        jitted = self.jax.jit(function, **options)
        return self._first_call_counted(
            lambda *arguments: self.jax.block_until_ready(jitted(*arguments))
        )

    compiled_draw = compiled

    def with_gradient(self, loss):
        return self.compiled(self.jax.value_and_grad(loss))

    def stepper(self, loss, start, adam):
        import optax

        optimizer = optax.scale_by_adam(adam.beta1, adam.beta2)
        parameters = [self.xp.array(each, copy=True) for each in start]
        state = parameters, optimizer.init(parameters)

        @partial(self.compiled, donate_argnums=0)
        def advance(state, lr_factor, *arguments):
            parameters, moments = state
            moves, moments = optimizer.update(self.jax.grad(loss)(parameters, *arguments), moments)
            parts = zip(parameters, moves, adam.step_sizes, adam.lower_bounds)
            moved = [
                (old - lr_factor * size * move).clip(bound) for old, move, size, bound in parts
            ]
            return moved, moments

        def step(lr_factor, *arguments):
            nonlocal state
            state = advance(state, float(lr_factor), *arguments)
            return state[0]

        return step


BACKENDS = {"numpy": Numpy, "torch": Torch, "torch.compile": CompiledTorch, "jax": Jax}


def backend_for(name, precision="float32"):
    library = pytest.importorskip(name.partition(".")[0])
    if library.__name__ == "torch":
        library.set_num_threads(natcore.build_info().threads)
    return BACKENDS[name](bfloat16=precision == "bfloat16")

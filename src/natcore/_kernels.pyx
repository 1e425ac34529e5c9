# cython: language_level=3
"""The kernels as functions on arrays. Each checks shapes, then runs without the GIL."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

cimport natcore.api as api
from natcore.api cimport (
    natcore_adam_options, natcore_dtype, natcore_gabors, natcore_jitter, natcore_nce_options,
    natcore_noise, natcore_samples, natcore_score_form, natcore_score_options, natcore_sparse,
    natcore_stack,
)

import numpy as np

from natcore._arrays import MAX_SIZE, checked, float_type
from natcore._int8 import Int8, count_row_bytes
from natcore._stack import Stack
from natcore._structures import Block, BuildInfo, Gain, Loss, Network, Noise, as_stack
from natcore._threads import requested

FORMS = ("euclidean", "spherical", "denoising")
MAX_IMAGE_SIDE = 1024


cdef void *start_of(array) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void *start = view.buf
    PyBuffer_Release(&view)
    return start


cdef check(int status):
    if status == api.NATCORE_NO_MEMORY:
        raise MemoryError("no memory for the kernel's scratch space")
    if status != api.NATCORE_OK:
        raise ValueError("the kernel refused its arguments")


cdef int position(name, value, choices) except -1:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")
    return choices.index(value)


cdef natcore_dtype type_code(dtype) except *:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"dtype must be float32 or float64, got {dtype}")
    return api.NATCORE_FLOAT32 if np.dtype(dtype) == np.float32 else api.NATCORE_FLOAT64


cdef writable(name, array, dtype, shape):
    if not (
        isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
        and array.flags.carray
    ):
        raise ValueError(f"{name} must be a writable, dense {dtype} array of shape {shape}")
    return array


cdef gradient_array(stack, gradient):
    if isinstance(gradient, (bool, np.bool_)):
        return np.empty(stack.size, stack.dtype) if gradient else None
    return writable("gradient", gradient, stack.dtype, (stack.size,))


cdef view_for_vectors(model, short_form, natcore_stack *view):
    """Point `view` at a model whose samples are vectors, and return its Stack."""
    stack = as_stack(model, short_form)
    if any(layer.kind == "window" for layer in stack.layers):
        raise ValueError("a stack with windows takes whole images, which this function does not")
    api.view_stack(stack, view)
    return stack


cdef bint takes_images(model):
    return isinstance(model, Stack) and model.is_convolutional


cdef view_up_to(model, layer, natcore_stack *view):
    """The same, with `view` stopping at the layer that has this name."""
    if isinstance(model, Network) and model.layer3 is None and layer in (None, "drive3", "y3"):
        raise ValueError("this network has no third layer")
    stack = view_for_vectors(model, Network, view)
    if layer is not None:
        view.n_layers = stack.position(layer) + 1
    return stack


cdef int count_outputs(const natcore_stack *view) noexcept:
    return view.layers[view.n_layers - 1].n_outputs


cdef natcore_noise view_noise(noise) except *:
    return natcore_noise(noise.n_hidden, noise.radius, noise.seed, noise.first)


cdef class Samples:
    """Keeps alive the arrays that `view` points into."""

    cdef natcore_samples view
    cdef object values, index

    def __init__(self, name, values, index, dtype, width):
        self.view.int8 = isinstance(values, Int8)
        if self.view.int8:
            if values.n_inputs != width:
                raise ValueError(f"{name} must have {width} inputs, got {values.n_inputs}")
            self.values = values.rows
        else:
            self.values = checked(name, values, dtype, None, width)
        if index is not None:
            if np.asarray(index).dtype.kind not in "iu":
                raise TypeError(f"the index into {name} must hold integers")
            # A private copy, so that it cannot change between the check and its use.
            self.index = checked("index", index, np.int64, None).copy()
            if self.index.view(np.uint64).max(initial=0) >= len(self.values):
                raise IndexError(f"an index is outside the {len(self.values)} rows of {name}")
        self.view.values = start_of(self.values)
        self.view.index = <const int64_t *>start_of(self.index)
        self.view.n = len(self.values if index is None else self.index)
        if self.view.n == 0:
            raise ValueError(f"{name} has no samples")


def build_info():
    """The instruction set in use, what it and the build offer, and the current thread count.

    Returns
    -------
    BuildInfo
        A named tuple of `isa`, whether there are fast `int8` products and `openmp`, and `threads`.

    Examples
    --------
    >>> natcore.build_info().isa in ("avx512", "avx2", "neon", "portable")
    True
    """
    return BuildInfo(
        api.isa().decode(), api.has_int8(), api.has_openmp(),
        requested.get() or api.default_threads(),
    )


cdef evaluate(const natcore_stack *view, dtype, x, grad_output, wanted):
    """Those of "outputs", "log_p" and "score" that are wanted, by name."""
    x = checked("x", x, dtype, None, view.layers[0].n_inputs)
    if grad_output is not None:
        grad_output = checked("pull", grad_output, dtype, len(x), count_outputs(view))
    shapes = {"outputs": (len(x), count_outputs(view)), "log_p": len(x), "score": x.shape}
    results = {name: np.empty(shapes[name], dtype) for name in wanted}
    cdef void *source = start_of(x)
    cdef void *grads = start_of(grad_output)
    cdef void *outputs = start_of(results.get("outputs"))
    cdef void *log_p = start_of(results.get("log_p"))
    cdef void *scores = start_of(results.get("score"))
    cdef int64_t n = len(x)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_evaluate(view, source, n, grads, outputs, log_p, scores, n_threads)
    check(status)
    return results


def gain_control(gain, x):
    """Apply a `Gain` to the rows of `x`. A row with no direction gives zeros.

    Parameters
    ----------
    gain : Gain or Stack
    x : array_like of shape (n_samples, n_inputs)

    Returns
    -------
    ndarray of shape (n_samples, n_outputs)

    Examples
    --------
    >>> np.allclose(natcore.gain_control(natcore.Gain(filters), x), x @ filters.T)
    True
    """
    cdef natcore_stack view
    stack = view_for_vectors(gain, Gain, &view)
    return evaluate(&view, stack.dtype, x, None, ["outputs"])["outputs"]


def forward(network, x, layer=None):
    """One layer's outputs for the rows of `x`.

    Parameters
    ----------
    network : Stack or Network
    x : array_like of shape (n_samples, n_inputs)
        A convolutional stack takes images, as in `evaluate_images`, and gives their maps.
    layer : str, optional
        The name of an output; by default a `Stack`'s last, or a `Network`'s "y3". A network's
        others are "y1", "y2", and "drive3", which is "y3" before it is rectified.

    Returns
    -------
    ndarray of shape (n_samples, n_units)

    Examples
    --------
    >>> np.allclose(natcore.forward(network, x, "y2"), np.log1p((x @ filters.T) ** 2 @ pooling.T))
    True
    """
    cdef natcore_stack view
    if takes_images(network):
        below = network if layer is None else network.up_to(layer)
        return evaluate_images(below, x, maps=True).maps
    stack = view_up_to(network, layer, &view)
    return evaluate(&view, stack.dtype, x, None, ["outputs"])["outputs"]


def encode_int8(x):
    """Round samples to bytes, for `Int8`.

    Parameters
    ----------
    x : array_like of shape (n_samples, n_inputs)

    Returns
    -------
    uint8 ndarray
        A row for each sample, with its levels and its scale.

    Examples
    --------
    >>> natcore.encode_int8(x).shape
    (100, 16)
    """
    x = checked("x", x, np.float32, None, None)
    if not 0 < x.shape[1] <= MAX_SIZE:
        raise ValueError(f"a sample must have from 1 to {MAX_SIZE} inputs, got {x.shape[1]}")
    out = np.empty((len(x), count_row_bytes(x.shape[1])), np.uint8)
    cdef const float *source = <const float *>start_of(x)
    cdef void *target = start_of(out)
    cdef int64_t n = len(x)
    cdef int status, n_inputs = x.shape[1], n_threads = requested.get()
    with nogil:
        status = api.encode_int8(source, n, n_inputs, target, n_threads)
    check(status)
    return out


def forward_int8(stack, x, preconditioner=None):
    """`forward`, roughly and with no taper, for preparing many training samples.

    If the first layer is linear or a gain, its products are in 8 bits. Its outputs are then good
    to a few percent if its inputs are about white.

    Parameters
    ----------
    stack : Stack
        In float32.
    x : array_like or Int8 of shape (n_samples, n_values)
    preconditioner : scipy.sparse.csr_array of shape (n_inputs, n_values), optional
        It is applied to each sample first, in float32, to make it about white.

    Returns
    -------
    ndarray of shape (n_samples, n_units)

    Examples
    --------
    >>> stack = natcore.Stack([natcore.Gain(np.float32(filters)).to_layer("y")])
    >>> np.allclose(natcore.forward_int8(stack, x), x @ filters.T, atol=0.3)
    True
    """
    cdef natcore_stack view
    cdef natcore_sparse sparse
    cdef natcore_sparse *given = NULL
    stack = view_for_vectors(stack, Network, &view)
    if stack.dtype != np.float32:
        raise TypeError(f"8-bit products need a float32 stack, got {stack.dtype}")
    n_rows, n_values = (stack.n_inputs,) * 2 if preconditioner is None else preconditioner.shape
    if preconditioner is not None:
        if preconditioner.format != "csr" or n_rows != stack.n_inputs:
            raise ValueError(f"preconditioner must be a csr_array with {stack.n_inputs} rows")
        starts = checked("indptr", preconditioner.indptr, np.intc, n_rows + 1).copy()
        columns = checked("indices", preconditioner.indices, np.intc, starts[-1]).copy()
        weights = checked("data", preconditioner.data, np.float32, starts[-1])
        sparse = natcore_sparse(
            n_rows, n_values, <int *>start_of(starts), <int *>start_of(columns),
            <float *>start_of(weights),
        )
        given = &sparse
    out = np.empty((len(x), stack.n_outputs), np.float32)
    if not len(x):
        return out
    cdef Samples samples = Samples("x", x, None, np.float32, n_values)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_forward_int8(&view, given, &samples.view, target, n_threads)
    check(status)
    return out


def gabor_grid(network, shape, *, frequency, sigma, rows, columns, orientations, phases,
               layer=None):
    """Responses to a grid of round Gabor stimuli, which are never built.

    At (r, c) pixels from its center, rows running down, a stimulus is
    ``exp(-(r**2 + c**2) / (2 * sigma**2)) * cos(2 * pi * frequency * (r * cos(o) + c * sin(o))
    + phase)``.

    Parameters
    ----------
    network : Stack or Network
        Its first layer must be a gain that subtracts no mean image.
    shape : (int, int)
        The height and width of a stimulus.
    frequency, sigma : float
        In cycles per pixel, and in pixels.
    rows, columns : array_like
        The stimuli's centers.
    orientations, phases : array_like
        In radians. Orientation o = 0 has horizontal stripes, and o turns counterclockwise.
    layer : str, optional
        As in `forward`.

    Returns
    -------
    ndarray of shape (n_rows, n_columns, n_orientations, n_phases, n_units)

    Examples
    --------
    >>> grid = {"rows": [1], "columns": [0, 2], "orientations": [0, 1, 2], "phases": [0]}
    >>> natcore.gabor_grid(network, (3, 3), frequency=0.25, sigma=1, layer="y2", **grid).shape
    (1, 2, 3, 1, 4)
    """
    cdef natcore_stack view
    stack = view_up_to(network, layer, &view)
    height, width = shape
    if height < 1 or height * width != stack.n_inputs:
        raise ValueError(f"shape must have {stack.n_inputs} pixels, got {shape}")
    if stack.layers[0].kind != "gain" or view.layers[0].arrays[2].n_rows:
        raise ValueError("gabor_grid needs a first layer of gain that subtracts no mean image")
    axes = [
        checked(name, axis, np.float64, None) for name, axis in
        dict(rows=rows, columns=columns, orientations=orientations, phases=phases).items()
    ]
    if not (np.isfinite(np.concatenate([*axes, [frequency, sigma]])).all() and sigma > 0):
        raise ValueError("the grid must be finite, and sigma positive")
    cdef natcore_gabors gabors = natcore_gabors(
        height, width, frequency, sigma, len(axes[0]), len(axes[1]), len(axes[2]), len(axes[3]),
        <double *>start_of(axes[0]), <double *>start_of(axes[1]),
        <double *>start_of(axes[2]), <double *>start_of(axes[3]),
    )
    out = np.empty((*map(len, axes), count_outputs(&view)), stack.dtype)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_gabor_grid(&view, &gabors, target, n_threads)
    check(status)
    return out


def activations(block, x):
    """The outputs `t` of a block's units, or of a stack's last layer.

    Parameters
    ----------
    block : Stack or Block
    x : array_like of shape (n_samples, n_inputs)

    Returns
    -------
    ndarray of shape (n_samples, n_units)

    Examples
    --------
    >>> natcore.activations(block, x).shape
    (100, 4)
    """
    cdef natcore_stack view
    stack = view_for_vectors(block, Block, &view)
    return evaluate(&view, stack.dtype, x, None, ["outputs"])["outputs"]


def log_density(block, x):
    """``log p`` of each row of `x`: the model's constant plus all its terms.

    Parameters
    ----------
    block : Stack or Block
    x : array_like of shape (n_samples, n_inputs)
        A convolutional stack takes images, as in `evaluate_images`.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> np.allclose(natcore.log_density(block, x), -natcore.activations(block, x).sum(axis=1))
    True
    """
    cdef natcore_stack view
    if takes_images(block):
        return evaluate_images(block, x, log_p=True).log_p
    stack = view_for_vectors(block, Block, &view)
    return evaluate(&view, stack.dtype, x, None, ["log_p"])["log_p"]


def score(block, x, pull=None):
    """``log p`` of each row of `x`, and its gradient in that row.

    Parameters
    ----------
    block : Stack or Block
    x : array_like of shape (n_samples, n_inputs)
        A convolutional stack takes images, as in `evaluate_images`, and a `pull` that is shaped
        like their maps.
    pull : array_like of shape (n_samples, n_units), optional
        A gradient in the last layer's outputs t, like PyTorch's ``grad_output``. The result is
        then the gradient of ``log p + sum(pull * t)``, so that a later layer's gradient can pass
        through the model.

    Returns
    -------
    log_p : ndarray of shape (n_samples,)
    gradient : ndarray of shape (n_samples, n_inputs)

    Examples
    --------
    >>> log_p, gradient = natcore.score(block, x)
    >>> log_p.shape, gradient.shape
    ((100,), (100, 9))
    """
    cdef natcore_stack view
    if takes_images(block):
        return score_of_images(block, x, pull)
    stack = view_for_vectors(block, Block, &view)
    results = evaluate(&view, stack.dtype, x, pull, ["log_p", "score"])
    return results["log_p"], results["score"]


def draw_noise(noise, int64_t n, int n_inputs, dtype=np.float32):
    """The first samples of a `Noise`.

    Parameters
    ----------
    noise : Noise
    n, n_inputs : int
        The number of samples, and of visible coordinates in each.
    dtype : float32 or float64, default=float32

    Returns
    -------
    ndarray of shape (n, n_inputs)

    Examples
    --------
    >>> natcore.draw_noise(natcore.Noise(seed=1), 5, 9).shape
    (5, 9)
    """
    cdef natcore_noise view = view_noise(noise)
    cdef natcore_dtype code = type_code(dtype)
    if not 0 < n_inputs <= MAX_SIZE:
        raise ValueError(f"n_inputs must be from 1 to {MAX_SIZE}, got {n_inputs}")
    out = np.empty((n, n_inputs), dtype)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.draw_noise(code, &view, n, n_inputs, target, n_threads)
    check(status)
    return out


def nce(block, data, noise, n_noise=None, *, index=None, noise_samples=None, noise_index=None,
        gradient=True, int8=False, thinning=0.0, quartets=False):
    """Noise-contrastive estimation: logistic regression between data and noise.

    Parameters
    ----------
    block : Stack or Block
        Its density is relative to the noise's, unless that is Gaussian: then it is a plain
        density, times ``(2 pi)**(d / 2)``.
    data : array_like or Int8 of shape (n_samples, n_inputs)
    noise : Noise
    n_noise : int, optional
        How many fresh samples of `noise` to draw. Give either this or `noise_samples`.
    index : array_like of int, optional
        The rows of `data` to use; by default all.
    noise_samples, noise_index : array_like, optional
        Noise that was drawn before, and the rows of it to use.
    gradient : bool or ndarray, default=True
        Whether to find the gradient, or an array to fill with it. `Stack.unflatten` splits it.
    int8 : bool, default=False
        In float32, round to 8 bits the factors of a first linear layer's products, and those of
        the gradient of any matrix whose sides are at least 32.
        It is for samples that are about white, and is faster where `build_info` says `int8`.
    thinning : float, default=0.0
        A sample whose residual is below this enters the weights' gradients by chance, which adds
        variance and no bias.
    quartets : bool, default=False
        Let each draw give four noise samples, which differ in the signs of quarters of their
        coordinates. That has no bias either, and adds little variance if each filter is spread
        over the quarters.

    Returns
    -------
    Loss
        The loss per data sample, its gradient, and the error rate at equal odds.

    Examples
    --------
    >>> natcore.nce(block, x, natcore.Noise(), 200).gradient.shape == (block.size,)
    True
    """
    cdef natcore_stack view
    stack = view_for_vectors(block, Block, &view)
    cdef Samples given, positive = Samples("data", data, index, stack.dtype, stack.n_inputs)
    cdef natcore_samples negative = natcore_samples(NULL, NULL, 0, 0)
    if (n_noise is None) == (noise_samples is None):
        raise ValueError("give either n_noise or noise_samples")
    if noise_samples is not None:
        given = Samples("noise_samples", noise_samples, noise_index, stack.dtype, stack.n_inputs)
        negative = given.view
    else:
        negative.n = n_noise
    if negative.n < 1 or not 0 <= thinning <= 1:
        raise ValueError("n_noise must be positive, and thinning from 0 to 1")
    cdef natcore_nce_options options = natcore_nce_options(
        view_noise(noise), bool(int8), thinning, bool(quartets)
    )
    gradient = gradient_array(stack, gradient)
    cdef void *target = start_of(gradient)
    cdef double result[3]
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_nce(
            &view, &positive.view, &negative, &options, result, target, n_threads
        )
    check(status)
    return Loss(result[0], gradient, (result[1] + result[2]) / 2)


cdef natcore_jitter view_jitter(noise, sigma, n_draws, int8, thinning) except *:
    if sigma is None or not sigma > 0:
        raise ValueError(f"sigma must be positive, got {sigma}")
    if not 0 < n_draws <= api.NATCORE_MAX_DRAWS or not 0 <= thinning <= 1:
        raise ValueError(
            f"n_draws must be from 1 to {api.NATCORE_MAX_DRAWS}, and thinning from 0 to 1"
        )
    return natcore_jitter(view_noise(noise), sigma, n_draws, bool(int8), thinning)


def conditional_nce(block, data, sigma, *, noise=Noise(), n_draws=1, index=None, gradient=True,
                    int8=False, thinning=0.0):
    """Conditional NCE: telling each sample x from noisy copies ``y = x + sigma e`` of itself.

    Parameters
    ----------
    block, data, index, gradient, int8, thinning
        As in `nce`.
    sigma : float
        The scale of `e`, which is standard normal.
    noise : Noise, optional
        It has the seed of `e`. If it has a radius, each copy is brought back to the data's sphere.
        With hidden coordinates, that is the noise's sphere. Without, it is each sample's own, and
        `sigma` is measured as if that had the noise's radius.
    n_draws : int, default=1
        Copies of each sample, up to 64, in pairs of opposite `e`.

    Returns
    -------
    Loss
        The mean of ``2 * softplus(log p(y) - log p(x))``, its gradient, and the error rate.

    Examples
    --------
    >>> natcore.conditional_nce(block, x, 0.5, n_draws=4).gradient.shape == (block.size,)
    True
    """
    cdef natcore_stack view
    stack = view_for_vectors(block, Block, &view)
    cdef Samples samples = Samples("data", data, index, stack.dtype, stack.n_inputs)
    cdef natcore_jitter jitter = view_jitter(noise, sigma, n_draws, int8, thinning)
    gradient = gradient_array(stack, gradient)
    cdef void *target = start_of(gradient)
    cdef double result[2]
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_conditional_nce(&view, &samples.view, &jitter, result, target, n_threads)
    check(status)
    return Loss(result[0], gradient, result[1])


cdef check_closed_form(stack):
    kinds = [layer.kind for layer in stack.layers]
    has_terms = [layer.term is not None for layer in stack.layers]
    if kinds != ["linear", "pool"] or has_terms != [False, True] or stack.n_fixed:
        raise ValueError(
            "exact score matching needs a block with pooling, or a stack of just those two "
            "layers; the denoising form takes any"
        )


cdef check_image_side(stack, form, side, noise, n_draws):
    size = round(stack.n_inputs ** 0.5)
    is_square = size * size == stack.n_inputs
    if not (form == "denoising" and is_square and 2 * size - 1 <= side <= MAX_IMAGE_SIDE):
        raise ValueError(
            "image_side is for denoising with square patches, and runs from twice their side, "
            f"less one, to {MAX_IMAGE_SIDE}; got {side}"
        )
    if noise.radius or n_draws != 1:
        raise ValueError("denoising whole images takes one draw of Gaussian noise")


def score_matching(block, data, form="euclidean", *, index=None, sigma=None, noise=Noise(),
                   image_side=None, gradient=True, int8=False, n_draws=1):
    """Score matching, exact or by denoising.

    Parameters
    ----------
    block, data, index, gradient
        As in `nce`.
    form : {"euclidean", "spherical", "denoising"}, default="euclidean"
        The first is ``|score|**2 / 2`` plus the Hessian's trace, and the second the same along the
        sphere on which each sample lies. Both are exact, and need filters and then pooling.
        "denoising" takes any stack, and is ``|score(x + sigma e) + e / sigma|**2 / 2``, or its
        like along a sphere.
    sigma, noise, n_draws, int8
        For "denoising" alone, as in `conditional_nce`.
    image_side : int, optional
        For "denoising", take the data as flattened square images, whose score is `image_score`.
        The loss then covers the pixels that lie in the full number of patches.

    Returns
    -------
    Loss
        The loss per sample, and its gradient.

    Examples
    --------
    >>> loss = natcore.score_matching(block, x)
    >>> moved = block.unflatten(block.flatten() - 0.001 * loss.gradient)
    >>> natcore.score_matching(moved, x).value < loss.value
    True
    """
    cdef natcore_stack view
    stack = view_for_vectors(block, Block, &view)
    cdef int side = image_side or 0
    cdef natcore_score_options options = natcore_score_options(
        <natcore_score_form>position("form", form, FORMS), sigma or 0, noise.seed, noise.first,
        bool(int8), side,
    )
    cdef natcore_jitter jitter
    if side:
        check_image_side(stack, form, side, noise, n_draws)
    if form == "denoising":
        jitter = view_jitter(noise, sigma, n_draws, int8, 0)
    else:
        check_closed_form(stack)
    cdef Samples samples = Samples("data", data, index, stack.dtype, side * side or stack.n_inputs)
    gradient = gradient_array(stack, gradient)
    cdef void *target = start_of(gradient)
    cdef double loss
    cdef int status, n_threads = requested.get()
    with nogil:
        if options.form == api.NATCORE_DENOISING and not side:
            status = api.stack_denoising(&view, &samples.view, &jitter, &loss, target, n_threads)
        else:
            status = api.stack_score_matching(
                &view, &samples.view, &options, &loss, target, n_threads
            )
    check(status)
    return Loss(loss, gradient)


def mean_log_density(block, data, *, weights=None, index=None, gradient=True):
    """The mean of ``log p``, with its gradient in the parameters.

    Parameters
    ----------
    block, data, index, gradient
        As in `nce`. A convolutional stack takes images, as in `evaluate_images`.
    weights : array_like of shape (n,), optional
        A factor on each sample's ``log p``, of either sign. If they are a loss's derivatives in
        those, the gradient is that of the loss's mean over the samples.

    Returns
    -------
    Loss
        Without weights, its gradient on data, less the one on the model's own samples, is the
        likelihood's.

    Examples
    --------
    >>> np.allclose(natcore.mean_log_density(block, x).value, natcore.log_density(block, x).mean())
    True
    """
    cdef natcore_stack view
    if takes_images(block):
        images = data if index is None else np.asarray(data)[index]
        return mean_log_density_of_images(block, images, weights, gradient)
    stack = view_for_vectors(block, Block, &view)
    cdef Samples samples = Samples("data", data, index, stack.dtype, stack.n_inputs)
    gradient = gradient_array(stack, gradient)
    cdef void *target = start_of(gradient)
    if weights is not None:
        weights = checked("weights", weights, np.float64, samples.view.n)
    cdef const double *factors = <const double *>start_of(weights)
    cdef double mean
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_mean_log_p(&view, &samples.view, factors, &mean, target, n_threads)
    check(status)
    return Loss(mean, gradient)


def ica_sums(filters, data, *, int8=False):
    """The sums over samples that a step of FastICA needs, with ``y = data @ filters.T``.

    Parameters
    ----------
    filters : array_like of shape (n_filters, n_inputs)
    data, int8
        As in `nce`.

    Returns
    -------
    products : ndarray of shape (n_filters, n_inputs)
        ``tanh(y).T @ data``
    slopes : ndarray of shape (n_filters,)
        ``(1 - tanh(y)**2).sum(0)``

    Examples
    --------
    >>> [each.shape for each in natcore.ica_sums(filters, x)]
    [(6, 9), (6,)]
    """
    filters = checked("filters", filters, float_type(filters), None, None)
    cdef Samples samples = Samples("data", data, None, filters.dtype, filters.shape[1])
    cdef natcore_dtype code = type_code(filters.dtype)
    cdef int n = filters.shape[0], d = filters.shape[1], in_int8 = bool(int8)
    out = np.empty(filters.size + n, filters.dtype)
    cdef void *source = start_of(filters)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.ica_sums(code, source, n, d, &samples.view, in_int8, target, n_threads)
    check(status)
    return out[:-n].reshape(n, d), out[-n:]


def adam_step(parameters, gradient, first_moment, second_moment, *, step, step_size, beta1=0.9,
              beta2=0.999, epsilon=1e-8, lower=-INFINITY):
    """Take one step of Adam, in place.

    Parameters
    ----------
    parameters, gradient, first_moment, second_moment : ndarray
        Of one shape and type. All but `gradient` are changed, and must be dense.
    step : int
        Which step this is, counted from 1.
    step_size, beta1, beta2, epsilon : float
        The learning rate, each moment's decay, and what is added to the second's square root.
    lower : float, default=-inf
        The result is clipped at this bound.

    Returns
    -------
    None

    Examples
    --------
    >>> parameters, first, second = np.zeros((3, 2))
    >>> natcore.adam_step(parameters, np.array([5.0, -2]), first, second, step=1, step_size=0.1)
    >>> parameters.round(3).tolist()
    [-0.1, 0.1]
    """
    cdef natcore_dtype code = type_code(parameters.dtype)
    for name, array in (
        ("parameters", parameters), ("first_moment", first_moment), ("second_moment", second_moment)
    ):
        writable(name, array, parameters.dtype, parameters.shape)
    gradient = checked("gradient", gradient, parameters.dtype, *parameters.shape)
    if step < 1:
        raise ValueError(f"step counts from 1, got {step}")
    cdef natcore_adam_options options = natcore_adam_options(
        step_size, beta1, beta2, epsilon, step, lower
    )
    cdef void *at[4]
    at[:] = [
        start_of(gradient), start_of(first_moment), start_of(second_moment), start_of(parameters)
    ]
    cdef int64_t n = parameters.size
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.adam(code, &options, n, at[0], at[1], at[2], at[3], n_threads)
    check(status)


include "_on_images.pxi"

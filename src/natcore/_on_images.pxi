# The part of _kernels.pyx that takes whole images.

from natcore.api cimport natcore_images, natcore_windows

from math import prod

from natcore._structures import ImageResults


cdef steps_of_maps(out, dtype, shape):
    """In numbers, between units, frames and rows. `out` may be a slice of a larger array."""
    is_usable = (
        isinstance(out, np.ndarray) and out.dtype == dtype and out.shape == shape
        and out.flags.writeable and out.flags.aligned
    )
    if is_usable:
        steps = [step // out.itemsize if n > 1 else 1 for step, n in zip(out.strides, shape)]
        if min(steps) > 0 and steps[3] == 1:
            return steps[:3]
    raise ValueError(f"out must be a writable {dtype} array of shape {shape}, with dense rows")


def feature_maps(network, frames, window, *, stride=(1, 1), layer=None, out=None):
    """`forward` of each window of an image or a clip.

    Parameters
    ----------
    network, layer
        As in `forward`.
    frames : array_like of shape (n_frames, height, width, n_channels)
    window : (int, int, int)
        Its frames, height and width. Windows move a frame at a time.
    stride : (int, int), default=(1, 1)
        The pixels between windows, down and across.
    out : ndarray, optional
        An array to fill, which may be a slice of a larger one.

    Returns
    -------
    ndarray of shape (n_units, frames, rows, columns)

    Examples
    --------
    >>> natcore.feature_maps(network, rng.random((1, 20, 30, 1)), (1, 3, 3), layer="y2").shape
    (4, 1, 18, 28)
    """
    cdef natcore_stack view
    stack = view_up_to(network, layer, &view)
    frames = checked("frames", frames, stack.dtype, None, None, None, None)
    *sides, n_channels = frames.shape
    fits = len(window) == 3 and all(0 < own <= side for own, side in zip(window, sides))
    if not fits or prod(window) * n_channels != stack.n_inputs:
        raise ValueError(
            f"a window must have {stack.n_inputs} values and lie within the frames; "
            f"got {window} and frames of shape {frames.shape}"
        )
    if len(stride) != 2 or min(stride) < 1:
        raise ValueError(f"stride must be two positive numbers, got {stride}")
    places = [(side - own) // step + 1 for side, own, step in zip(sides, window, (1, *stride))]
    shape = (count_outputs(&view), *places)
    if out is None:
        out = np.empty(shape, stack.dtype)
    unit_step, frame_step, row_step = steps_of_maps(out, stack.dtype, shape)
    cdef natcore_windows windows = natcore_windows(
        sides[0], sides[1], sides[2], n_channels, window[0], window[1], window[2],
        stride[0], stride[1], unit_step, frame_step, row_step,
    )
    cdef void *source = start_of(frames)
    cdef void *target = start_of(out[0, 0, 0])
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_feature_maps(&view, &windows, source, target, n_threads)
    check(status)
    return out


def image_score(block, image):
    """The gradient in `image` of the sum of ``log p`` over all its square patches.

    Parameters
    ----------
    block : Stack or Block
        A model of square patches.
    image : array_like of shape (height, width)

    Returns
    -------
    ndarray of shape (height, width)

    Examples
    --------
    >>> natcore.image_score(block, rng.random((20, 30))).shape
    (20, 30)
    """
    cdef natcore_stack view
    stack = view_for_vectors(block, Block, &view)
    image = checked("image", image, stack.dtype, None, None)
    cdef int size = round(stack.n_inputs ** 0.5), height = image.shape[0], width = image.shape[1]
    if size * size != stack.n_inputs or min(height, width) < size:
        raise ValueError(
            f"an image of shape {image.shape} has no square patch of {stack.n_inputs} pixels"
        )
    out = np.zeros_like(image)
    cdef void *source = start_of(image)
    cdef void *target = start_of(out)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_image_score(&view, source, height, width, size, target, n_threads)
    check(status)
    return out


cdef view_images(stack, images, natcore_stack *view, natcore_images *seen):
    """The images as a dense array, which `seen` is pointed at."""
    api.view_stack(stack, view)
    kinds = [layer.kind for layer in stack.layers]
    after_windows = {above for below, above in zip(kinds, [*kinds[1:], None]) if below == "window"}
    if kinds[0] != "window" or not after_windows <= {"linear", "blur"}:
        raise ValueError("this needs a stack that starts with a window, and has filters after each")
    images = checked("images", images, stack.dtype, None, None, None, stack.n_inputs)
    if not images.size:
        raise ValueError(f"images of shape {images.shape} have no pixels")
    seen[0] = natcore_images(start_of(images), len(images), images.shape[1], images.shape[2], 0)
    return images


cdef shape_of_maps(stack, images, padded=True):
    sides = images.shape[1:3]
    for layer in stack.layers:
        if layer.kind == "window":
            n_lost = 0 if padded else int(layer.settings["side"]) - 1
            sides = [-(-(side - n_lost) // int(layer.settings["stride"])) for side in sides]
    if min(sides) < 1:
        raise ValueError(f"images of shape {images.shape} are too small to go without padding")
    return len(images), *sides, stack.n_outputs


def evaluate_images(stack, images, *, maps=False, log_p=False, score=False, padded=True):
    """Run a convolutional stack on whole images.

    Parameters
    ----------
    stack : Stack
        It starts with a window, and has a linear layer or a blur after each.
    images : array_like of shape (n_images, height, width, n_channels)
    maps, log_p, score : bool, default=False
        Which results to find. The others are None.
    padded : bool, default=True
        If not, windows start at the corner, and only those that fit are used. An image the size of
        a unit's field then gives that unit alone, at a fraction of the cost.

    Returns
    -------
    maps : ndarray of shape (n_images, rows, columns, n_units)
        The last layer's outputs. The three results come as a named tuple.
    log_p : float64 ndarray of shape (n_images,)
        The sum of the terms over all places.
    score : ndarray of the images' shape
        The gradient of `log_p` in the images.

    Examples
    --------
    >>> natcore.evaluate_images(convolution, rng.random((2, 20, 30, 1)), maps=True).maps.shape
    (2, 20, 30, 6)
    """
    cdef natcore_stack view
    cdef natcore_images seen
    images = view_images(stack, images, &view, &seen)
    seen.is_unpadded, shape = not padded, shape_of_maps(stack, images, padded)
    results = ImageResults(
        np.empty(shape, stack.dtype) if maps else None,
        np.empty(len(images)) if log_p else None,
        np.empty_like(images) if score else None,
    )
    cdef void *outputs = start_of(results.maps)
    cdef double *sums = <double *>start_of(results.log_p)
    cdef void *scores = start_of(results.score)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_evaluate_images(&view, &seen, outputs, sums, scores, n_threads)
    check(status)
    return results


def match_images(stack, images, targets, *, gradient=True):
    """Score matching for a convolutional stack, against given targets.

    Parameters
    ----------
    stack, images
        As in `evaluate_images`.
    targets : array_like of the images' shape
        For denoising score matching, an image is ``x + sigma e`` and its target ``-e / sigma``.
    gradient
        As in `nce`.

    Returns
    -------
    Loss
        The mean over images of ``|score - target|**2 / 2``, and its gradient.

    Examples
    --------
    >>> images, noise = rng.normal(size=(2, 2, 20, 30, 1))
    >>> natcore.match_images(convolution, images + noise, -noise).gradient.shape
    (67,)
    """
    cdef natcore_stack view
    cdef natcore_images seen
    images = view_images(stack, images, &view, &seen)
    targets = checked("targets", targets, stack.dtype, *images.shape)
    gradient = gradient_array(stack, gradient)
    cdef void *wanted = start_of(targets)
    cdef void *target = start_of(gradient)
    cdef double loss
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_match_images(&view, &seen, wanted, &loss, target, n_threads)
    check(status)
    return Loss(loss, gradient)


cdef mean_log_density_of_images(stack, images, weights, gradient):
    cdef natcore_stack view
    cdef natcore_images seen
    images = view_images(stack, images, &view, &seen)
    weights = np.ones(len(images)) if weights is None else weights
    weights = checked("weights", weights, np.float64, len(images))
    gradient = gradient_array(stack, gradient)
    log_p = np.empty(len(images))
    cdef const double *factors = <const double *>start_of(weights)
    cdef double *sums = <double *>start_of(log_p)
    cdef void *target = start_of(gradient)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_mean_log_p_images(&view, &seen, factors, sums, target, n_threads)
    check(status)
    return Loss(float(np.mean(weights * log_p)), gradient)


cdef score_of_images(stack, images, grad_output):
    if grad_output is None:
        return evaluate_images(stack, images, log_p=True, score=True)[1:]
    cdef natcore_stack view
    cdef natcore_images seen
    images = view_images(stack, images, &view, &seen)
    grad_output = checked("pull", grad_output, stack.dtype, *shape_of_maps(stack, images))
    log_p, gradient = np.empty(len(images)), np.empty_like(images)
    cdef void *grads = start_of(grad_output)
    cdef double *sums = <double *>start_of(log_p)
    cdef void *target = start_of(gradient)
    cdef int status, n_threads = requested.get()
    with nogil:
        status = api.stack_backward_images(&view, &seen, grads, sums, target, n_threads)
    check(status)
    return log_p, gradient

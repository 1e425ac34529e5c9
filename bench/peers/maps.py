"""From a whole gray image to layer 3's maps, by the libraries' convolutions or their transforms."""

import numpy as np

from peers.forward import N_STRIPS, upper_layers

ROWS_A_BAND = 75  # of windows; the best of 15, 75 and 225 for PyTorch, and near it for JAX
SPECTRA_AT_ONCE = 4


def _filters(model):
    """The projection's and the norm's as pictures, and the gain's radius."""
    first = model.to_stack().layers[0]
    projection, factor, _ = first.fixed.values()
    pictures = (rows.reshape(-1, *model.patch_shape_) for rows in (projection, factor))
    return *pictures, first.settings["radius"]


def _top_layer(backend, model, radius):
    """Returns a function from the first layer's (filters, rows, columns) and its squared norms."""
    upper = upper_layers(backend, model.to_stack())

    def finish(products, squares):
        y1 = (products * (radius * squares**-0.5)).reshape(len(products), -1)
        return upper(y1.T).T.reshape(-1, *squares.shape)

    return finish


def by_convolution(backend, model):
    """The triangular factor is in strips, each without the rows of pixels where it is zero."""
    projection, factor, radius = _filters(model)
    side = model.patch_shape_[0]
    step = side // N_STRIPS
    project = backend.convolution(projection)
    strips = [
        (row, backend.convolution(factor[row * side : (row + step) * side, row:]))
        for row in range(0, side, step)
    ]
    finish = _top_layer(backend, model, radius)

    @backend.compiled
    def of_band(band):
        squares = sum((convolve(band[row:]) ** 2).sum(0) for row, convolve in strips)
        return finish(project(band), squares)

    def maps(image):
        tops = range(0, len(image) - side + 1, ROWS_A_BAND)
        bands = [of_band(image[top : top + ROWS_A_BAND + side - 1]) for top in tops]
        return backend.xp.concatenate(bands, axis=1)

    return maps


def by_transform(backend, model, shape):
    """The filters' spectra, at the image's size, are found beforehand and not timed."""
    projection, factor, radius = _filters(model)
    rows, columns = np.subtract(shape, model.patch_shape_) + 1
    fft, finish = backend.xp.fft, backend.compiled(_top_layer(backend, model, radius))

    def spectra_of(filters):
        groups = np.array_split(filters, len(filters) // SPECTRA_AT_ONCE)
        return [backend.array(np.fft.rfft2(group, shape).conj()) for group in groups]

    def convolve(spectra, spectrum):
        return fft.irfft2(spectra * spectrum)[:, :rows, :columns]

    project = backend.compiled(convolve)
    squared = backend.compiled(lambda *both: (convolve(*both) ** 2).sum(0))
    projecting, measuring = spectra_of(projection), spectra_of(factor)

    def maps(image):
        spectrum = fft.rfft2(image - image.mean())
        products = backend.xp.concatenate([project(each, spectrum) for each in projecting])
        return finish(products, sum(squared(each, spectrum) for each in measuring))

    return maps

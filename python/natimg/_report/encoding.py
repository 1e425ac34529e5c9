"""The report on how well models predict recorded neurons."""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np

from natimg import neural
from natimg._data.experiment.matching import Recording, match
from natimg._data.experiment.response_files import read_responses
from natimg._data.experiment.shown_images import open_shown
from natimg._report.neurons import figures, tables
from natimg._report.neurons.prepared import Prepared, prepare
from natimg._report.neurons.views import Viewed, views_data
from natimg._report.rendering import STYLE, Renderer
from natimg._report.templating import filled
from natimg._utils.files import check_writable
from natimg._utils.limits import check_count
from natimg._utils.report_folder import PAGE, check_report_folder, replace_report
from natimg._utils.signals import exiting_on_sigterm
from natimg._utils.types import PathLike, Seed
from natimg.analysis._extractors import LayerChoice, opened, usual_layers
from natimg.neural._stimuli import Framing, Stimuli

_SCORES, _NEURONS = "scores.csv", "neurons.csv"
_FRAMING = ("size", "crop", "center", "pixels_per_degree", "resolution")


def write_encoding_report(
    models: Any,
    images: Any,
    responses: Any,
    out: PathLike,
    *,
    layers: Sequence[LayerChoice] | Mapping[str, Sequence[LayerChoice]] | None = None,
    folds: int = 5,
    n_optimal: int = 8,
    images_key: str | None = None,
    images_axes: str | None = None,
    responses_key: str | None = None,
    responses_axes: str | None = None,
    names_key: str | None = None,
    by_order: bool = False,
    rng: Seed = 0,
    verbose: bool = False,
    **settings: Any,
) -> neural.Comparison:
    """Score models on recorded neurons, and write report.html, scores.csv and neurons.csv.

    This is ``natimg encode``. The page shows some of the images, and says so.

    Parameters
    ----------
    models : dict
        By name, anything that `neural.EncodingModel` takes as a model. A single one needs no dict.
    images : path, or anything that `load_images` takes
        The path may also be a zip or tar archive.
    responses : path or array
        A .npy, .npz, .mat, HDF5 or CSV file. It has axes of images, neurons and perhaps repeats, in
        any order, with NaN for a missing trial. If it names the images, they are matched by name.
        Otherwise they are taken in natural order, with img2 before img10.
    out : path
        The folder. An earlier report in it is replaced, whole or not at all. No other file is lost:
        one that has the name of a report's file is renamed, with a warning.
    layers : list, or dict of lists, optional
        The layers to score, of all the models or by a model's name. By default they are all.
    folds : int
    n_optimal : int
        For how many of the best-predicted neurons an optimal image is synthesized.
    images_key, responses_key : str, optional
        The array to read from a file that holds several.
    images_axes : str, optional
        As `axes` in `load_images`.
    responses_axes : str, optional
        A word for each axis, as in "neurons,images,repeats". It is needed only where the order is
        in doubt, as it is for a square matrix.
    names_key : str, optional
        The column or list that names the image of each response.
    by_order : bool
        Ignore any names, and match the responses to the images by position.
    rng : int or Generator
    verbose : bool
        Show progress on standard error.
    **settings
        Those of `neural.EncodingModel`, such as `readout`, `grid`, `size` and `crop`.

    Returns
    -------
    neural.Comparison
        Its images are those that have responses, in their own order.

    Examples
    --------
    >>> rates = model.transform(patches[:100], 2)[:, :3]
    >>> found = natimg.write_encoding_report(
    ...     {"ours": model}, patches[:100], rates, "neurons", layers=[2], stride=16, n_optimal=0
    ... )
    >>> list(found.scores)
    ['ours', 'pixels', 'Gabor bank', 'ours, random']
    """
    out, given = Path(out), _by_name(models)
    inputs = [Path(each) for each in (*given.values(), images, responses) if _is_path(each)]
    _check_out(out, inputs)
    check_count("folds", folds, low=2)
    check_count("n_optimal", n_optimal, low=0)
    framing = Framing(**{name: settings.pop(name) for name in _FRAMING if name in settings})
    named = {name: opened(model) for name, model in given.items()}
    chosen = layers if isinstance(layers, Mapping | None) else dict.fromkeys(named, layers)
    seed, rng = rng if isinstance(rng, int) else None, np.random.default_rng(rng)

    with exiting_on_sigterm(), tempfile.TemporaryDirectory(prefix="natimg-") as scratch:
        shown = open_shown(images, images_key, images_axes, Path(scratch), inputs)
        taken = (
            shown.key if _is_path(responses) and shown.key and _same(images, responses) else None
        )
        stored = read_responses(responses, responses_key, names_key, taken)
        recording = match(shown, stored, responses_axes, names_key, by_order)
        title = f"Predicting {Path(responses).name if _is_path(responses) else 'recorded neurons'}"
        del stored  # it may be large
        if verbose:
            print(*recording.notes, sep="\n", file=sys.stderr, flush=True)
        _check_settings(
            named, chosen, Stimuli([shown.images[recording.numbers[0]]], framing), settings
        )
        prepared = prepare(shown.images, recording, framing, Path(scratch), verbose)
        if verbose:
            print(*prepared.notes, sep="\n", file=sys.stderr, flush=True)
        data = prepared.images, recording.trials
        found = neural.compare(
            named, *data, layers=chosen, folds=folds, rng=rng, verbose=verbose, **settings
        )
        viewed = Viewed.best_of(found)
        encoder = neural.EncodingModel(named[viewed.model], viewed.layer, **settings)
        encoder.set_params(verbose=verbose).fit(*data)
        views = views_data(found, viewed, encoder, recording, prepared, n_optimal, rng)
    facts = {
        "Readout": encoder.readout,
        "Grid": "{} x {} cells".format(*encoder.coef_.shape[2:]),
        "Distinct images": f"{found.n_distinct} of {len(recording.trials)}",
        "Folds": folds,
        "Seed": "a generator" if seed is None else seed,
    }
    replace_report(out, _files(title, found, recording, prepared, views, facts))
    return replace(found, preparation=prepared.preparation)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _same(first: PathLike, second: PathLike) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _by_name(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        return {Path(models).name if _is_path(models) else "model": models}
    if not models:
        raise ValueError("models must hold at least one model")
    return {str(name): model for name, model in models.items()}


def _check_out(out: Path, inputs: list[Path]) -> None:
    check_report_folder(out)
    check_report_folder(out / "figures")
    for path in (out / name for name in (PAGE, _SCORES, _NEURONS) if (out / name).exists()):
        check_writable(path)
        if any(_same(path, given) for given in inputs):
            raise ValueError(f"{path} is an input, and would be replaced: choose another folder")


def _check_settings(
    models: dict[str, Any], layers: Mapping[str, Any] | None, one: Stimuli, settings: dict[str, Any]
) -> None:
    """On one image, before all of them are read."""
    for name, model in models.items():
        for layer in (layers or {}).get(name) or usual_layers(model):
            neural.EncodingModel(model, **settings)._pooling(one, layer)


def _files(
    title: str,
    found: neural.Comparison,
    recording: Recording,
    prepared: Prepared,
    views: dict[str, Any],
    facts: dict[str, Any],
) -> dict[str, bytes]:
    with matplotlib.style.context(STYLE), Renderer() as renderer:
        shown = renderer.submit(figures.figures(found))
        files = {f"figures/{name}": content for name, content in renderer.files().items()}
    files[_SCORES] = tables.scores_csv(found)
    files[_NEURONS] = tables.neurons_csv(found, recording)
    files[PAGE] = filled(
        "encoding.html.jinja",
        title=title,
        found=found,
        shape=recording.trials.shape,
        rows=tables.score_rows(found),
        verdicts=tables.verdicts(found),
        ceiling=tables.mean_ceiling(found),
        n_unscored=int(np.isnan(found.results[0].neuron_scores).sum()),
        figures=shown,
        matching=recording.notes,
        preparation=prepared.notes,
        facts=facts,
        views=views,
    )
    return files

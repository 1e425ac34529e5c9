"""natimg fit"""

import json
import os
import warnings
from argparse import Namespace
from contextlib import suppress
from typing import Any

import natcore
from natimg._base.files import remove_with_partials
from natimg._base.limits import check_count, check_positive
from natimg._cli.inputs import check_output, open_data, open_vectors, say
from natimg._cli.parser import MODEL_FLAGS
from natimg._cli.presets import PRESETS
from natimg._data.formats import is_image_file
from natimg._data.patches import PatchStream
from natimg._models.estimator import N_HELD_OUT

_CACHE_SHARE = 0.15


def fit(arguments: Namespace) -> None:
    comm = arguments.comm = _join_ranks() if arguments.mpi else None
    leads = comm is None or comm.Get_rank() == 0
    if not leads:
        arguments.quiet = True
        warnings.simplefilter("ignore")
    model, out = _configured(arguments), arguments.out
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    if out.suffix != ".npz" and is_image_file(out):
        raise ValueError(f"{out} is named like an image: give the model a name that ends in .npz")
    if leads:
        check_output(out, *arguments.data)
    with natcore.threads(arguments.threads or _share_of_cores(comm)):
        train, held_out = _samples(arguments)
        model.fit(
            train,
            validation=held_out,
            checkpoint=checkpoint,
            checkpoint_interval=arguments.checkpoint_interval,
            resume=arguments.resume,
            comm=comm,
        )
    if leads:
        model.save(out)
        remove_with_partials(checkpoint)
        say(arguments, f"saved {out}")


def _configured(arguments: Namespace) -> Any:
    check_count("--seed", arguments.seed, 2**63, low=0)
    check_positive("--memory", arguments.memory)
    preset = PRESETS[arguments.model, arguments.preset]
    settings = dict(preset.parameters)
    if arguments.model == "two-layer" and (arguments.vectors or arguments.patch_size):
        settings["n_components"] = None
    if arguments.vectors:
        if arguments.model != "two-layer":
            raise ValueError("--vectors needs --model two-layer")
        settings |= {"remove_dc": False, "gain_control": False}
    for name in ("precision", *(name for name, _ in MODEL_FLAGS.values())):
        if getattr(arguments, name) is not None:
            settings[name] = getattr(arguments, name)
    for assignment in arguments.set:
        name, _, text = assignment.partition("=")
        settings[name] = text
        with suppress(ValueError):
            settings[name] = json.loads({"none": "null"}.get(text.lower(), text.lower()))
    model = preset.estimator(
        memory_mb=arguments.memory * (1 - _CACHE_SHARE),
        random_state=arguments.seed,
        verbose=not arguments.quiet,
    )
    if unknown := sorted(set(settings) - set(model.get_params())):
        known = ", ".join(model.get_params())
        raise ValueError(f"the {arguments.model} model has no {unknown[0]}; it has {known}")
    model.set_params(**settings)._check_settings()
    return model


def _samples(arguments: Namespace) -> tuple[Any, Any]:
    if arguments.vectors:
        return open_vectors(arguments), None
    preset = PRESETS[arguments.model, arguments.preset]
    size = preset.patch_size if arguments.patch_size is None else arguments.patch_size
    count = preset.n_patches if arguments.patches is None else arguments.patches
    images = open_data(arguments, size**2, cache_mb=arguments.memory * _CACHE_SHARE)
    say(arguments, f"found {len(images):,} images")
    return (
        PatchStream(images, count, size, rng=arguments.seed, mirror=arguments.mirror, part="train"),
        PatchStream(images, N_HELD_OUT, size, rng=arguments.seed, part="held-out"),
    )


def _join_ranks() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            f"--mpi needs mpi4py (the extra [mpi]) and an MPI library: {error}"
        ) from error
    return MPI.COMM_WORLD


def _share_of_cores(comm: Any) -> int:
    """Ranks that the launcher has not confined divide their machine's cores. 0 is all."""
    if comm is None:
        return 0
    from mpi4py import MPI

    neighbours = comm.Split_type(MPI.COMM_TYPE_SHARED).Get_size()
    threads = natcore.build_info().threads
    if "OMP_NUM_THREADS" in os.environ:
        return threads
    return max(1, min(threads, (os.cpu_count() or 1) // neighbours))

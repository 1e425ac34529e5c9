"""natimg fit"""

import warnings
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

import natcore
from natimg._base.files import claiming, remove_with_partials, with_ending
from natimg._cli.cluster import join_ranks, share_of_threads
from natimg._cli.inputs import open_data, open_vectors, say
from natimg._cli.outputs import check_outputs
from natimg._cli.presets import PRESETS
from natimg._cli.settings import CACHE_SHARE, configured_model
from natimg._data.filetypes.table import is_image_file
from natimg._data.patches import PatchStream
from natimg._models.estimator import N_HELD_OUT


def fit(arguments: Namespace) -> None:
    comm = arguments.comm = join_ranks(arguments.mpi)
    leads = comm is None or comm.Get_rank() == 0
    if not leads:
        arguments.quiet = True
        warnings.simplefilter("ignore")
    model, out = configured_model(arguments), arguments.out
    if out.suffix.lower() != ".npz" and is_image_file(out):
        raise ValueError(f"{out} is named like an image: give the model a name that ends in .npz")
    share = share_of_threads(comm)
    with ExitStack() as claim, natcore.threads(arguments.threads or share):
        if leads:
            check_outputs(arguments)
            claim.enter_context(claiming(out))
        checkpoint = with_ending(out, ".checkpoint")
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


def _samples(arguments: Namespace) -> tuple[Any, Any]:
    if arguments.vectors:
        return open_vectors(arguments), None
    preset = PRESETS[arguments.model, arguments.preset]
    size = preset.patch_size if arguments.patch_size is None else arguments.patch_size
    count = preset.n_patches if arguments.patches is None else arguments.patches
    images = open_data(arguments, size**2, cache_mb=arguments.memory * CACHE_SHARE)
    say(arguments, f"found {len(images):,} images")
    return (
        PatchStream(images, count, size, rng=arguments.seed, mirror=arguments.mirror, part="train"),
        PatchStream(images, N_HELD_OUT, size, rng=arguments.seed, part="held-out"),
    )

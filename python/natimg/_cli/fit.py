"""natimg fit"""

import warnings
import zipfile
from argparse import Namespace
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import natcore
from natimg._cli.cluster import join_ranks, share_of_threads
from natimg._cli.inputs import open_data, open_vectors, say
from natimg._cli.outputs import check_outputs
from natimg._cli.presets import preset_of
from natimg._cli.settings import CACHE_SHARE, configured_model
from natimg._data.geometry import RGB, Geometry
from natimg._data.image_set import Reading
from natimg._data.patches import PatchStream, check_patch_size
from natimg._data.rows import SAMPLE_COUNT
from natimg._data.shots import shots_of
from natimg._io.readers import is_image_file
from natimg._models.estimator import N_HELD_OUT
from natimg._train.checkpoint import Progress
from natimg._train.team import Team
from natimg._utils.archive import is_archive
from natimg._utils.files import claiming, remove_partials, with_ending

# At their own size, things in most videos cross a small patch within a frame or two.
_PATCHES_DOWN_A_FRAME = 5


def fit(arguments: Namespace) -> None:
    comm = arguments.comm = join_ranks() if arguments.mpi else None
    leads = comm is None or comm.Get_rank() == 0
    if not leads:
        arguments.quiet = True
        warnings.simplefilter("ignore")
    if comm:
        say(arguments, f"fitting on {comm.Get_size()} MPI rank(s)")
    model, out = configured_model(arguments), arguments.out
    if out.suffix.lower() != ".npz" and is_image_file(out):
        raise ValueError(f"{out} is named like an image: give the model a name that ends in .npz")
    if zipfile.is_zipfile(out) and not is_archive(out):
        raise ValueError(f"{out} holds other arrays, which would be lost: choose another name")
    share = share_of_threads(comm)
    with ExitStack() as claim, natcore.threads(arguments.threads or share):
        if leads:
            check_outputs(arguments)
            claim.enter_context(claiming(out))
        checkpoint = with_ending(out, ".checkpoint")
        train, held_out = _samples(arguments, _count_patches(arguments, checkpoint, comm))
        model.fit(
            train,
            validation=held_out,
            checkpoint=checkpoint,
            checkpoint_interval=arguments.checkpoint_interval,
            resume=arguments.resume,
            comm=comm,
        )
        if arguments.vectors:  # even if their length is a square
            model.patch_shape_ = None
        if leads:
            model.save(out)
            checkpoint.unlink(missing_ok=True)
            remove_partials(checkpoint)
            remove_partials(out)
            say(arguments, f"saved {out}")


def _count_patches(arguments: Namespace, checkpoint: Path, comm: Any) -> int:
    """Unless it is told otherwise, a resumed run keeps the number that it began with."""
    if arguments.patches is not None:
        return arguments.patches
    team, stored = Team(comm), None
    if team.leads and arguments.resume and checkpoint.exists():
        stored = Progress.load(checkpoint).fingerprint.get(SAMPLE_COUNT)
    return team.broadcast(stored) or preset_of(arguments).n_patches


def _samples(arguments: Namespace, count: int) -> tuple[Any, Any]:
    if arguments.vectors:
        return open_vectors(arguments), None
    preset = preset_of(arguments)
    size = preset.patch_size if arguments.patch_size is None else arguments.patch_size
    follows_images = arguments.color is None and arguments.model == "hierarchy"
    frames, channels = arguments.frames or 1, RGB if arguments.color or follows_images else 1
    check_patch_size(size, frames, channels)
    patch = Geometry(frames=frames, rows=size, columns=size, channels=channels)
    usual = Reading(shrink_to=_PATCHES_DOWN_A_FRAME * size if frames > 1 else None)
    opened = partial(open_data, arguments, usual=usual, cache_mb=arguments.memory * CACHE_SHARE)
    with warnings.catch_warnings():
        if follows_images:
            warnings.filterwarnings("ignore", r".* image\(s\) are gray")
        images = opened(patch)
    if follows_images and images.is_gray:
        images = opened(patch.gray_still)
    if arguments.color and images.is_gray:
        raise ValueError("all the images are gray: leave out --color")
    shots = f" in {len(shots_of(images)):,} shots" if frames > 1 else ""
    say(arguments, f"found {len(images):,} images{shots}")
    if any(part.shrinking > 1 for part in images._parts):
        short_side = images._reading.shrink_to
        say(arguments, f"shrinking their short sides to near {short_side} pixels (--shrink-to)")
    cut = partial(PatchStream, images, size=size, rng=arguments.seed, frames=frames)
    return cut(count, mirror=arguments.mirror, part="train"), cut(N_HELD_OUT, part="held-out")

"""The commands and their arguments. It imports nothing slow, so that help comes at once."""

import argparse
import os
from pathlib import Path

# Flags of `fit`, and the parameter of the model that each sets.
MODEL_FLAGS = {
    "--components": "n_components",
    "--filters": "n_filters",
    "--pools": "n_pools",
    "--outputs": "n_outputs",
    "--layers": "layers",
    "--steps": "n_steps",
    "--estimator": "estimator",
    "--precision": "precision",
}


def _path(text: str) -> Path:
    """The shell leaves the ~ in --out=~/model.npz as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own fails for ~nobody)


def _number_or_path(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return _path(text)


def _sigma(text: str) -> float | list[float] | Path:
    try:
        numbers = [float(each) for each in text.split(",")]
    except ValueError:
        if not _path(text).exists():
            raise argparse.ArgumentTypeError(f"{text!r} is no number, list or file") from None
        return _path(text)
    return numbers if len(numbers) > 1 else numbers[0]


def _layer(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _layers(text: str) -> list[int | str | list[int | str]]:
    groups = [[_layer(each.strip()) for each in group.split("+")] for group in text.split(",")]
    return [group if len(group) > 1 else group[0] for group in groups]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "natimg", description="Learn hierarchical models of natural images.", allow_abbrev=False
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument(
            "--threads", type=int, metavar="N", help="default: the cores that it may use"
        )
        sub.add_argument("--quiet", action="store_true", help="show only warnings and errors")
        return sub

    demo = command("demo", "train a small model on sample photographs, and report on it")
    demo.add_argument(
        "--out", type=_path, default=Path("natimg-demo"), metavar="DIR", help="default: natimg-demo"
    )
    demo.add_argument(
        "--model",
        choices=["three-layer", "deep"],
        default="three-layer",
        help="default: three-layer",
    )
    _add_fit(command("fit", "train a model on images"))

    report = command("report", "analyze a model, and write a page, tables and figures")
    report.add_argument("model", type=_path, metavar="MODEL")
    _add_data(report)
    report.add_argument("--out", type=_path, required=True, metavar="DIR")
    _add_part(report)

    stats = command("stats", "measure the statistics of images, and warn of faults in them")
    _add_data(stats)
    stats.add_argument("--color", action="store_true", help="look for clipping in each channel")
    stats.add_argument("--out", type=_path, metavar="DIR", help="also write a page and figures")

    compare = command("compare", "set models side by side in a page, and pair their units")
    compare.add_argument("models", type=_path, nargs="+", metavar="MODEL")
    _add_data(compare, "--data", "what to measure them on; default: sample photographs")
    compare.add_argument(
        "--out",
        type=_path,
        default=Path("natimg-compare.html"),
        metavar="FILE.html",
        help="default: natimg-compare.html",
    )
    _add_part(compare)

    _add_encode(command("encode", "score models by how well they predict recorded neurons"))

    transform = command("transform", "save a model's responses to whole images")
    transform.add_argument("model", type=_path, metavar="MODEL")
    _add_data(transform)
    transform.add_argument(
        "--out", type=_path, required=True, metavar="FILE.npy", help="with --maps, a new folder"
    )
    form = transform.add_argument_group("in place of a row for each tile")
    either = form.add_mutually_exclusive_group()
    either.add_argument("--maps", action="store_true", help="a file of maps for each image")
    either.add_argument(
        "--grid",
        type=int,
        metavar="N",
        help="a row for each image, pooled in N x N cells",
    )
    form.add_argument("--pooling", choices=["mean", "max"], help="for --grid; default: mean")
    transform.add_argument(
        "--layer",
        type=_layer,
        metavar="LAYER",
        help="a number from 1, or an output's name such as y2 or drive3; default: the top layer",
    )
    transform.add_argument(
        "--stride", type=int, metavar="N", help="default: the patch's size for tiles, otherwise 1"
    )
    transform.add_argument(
        "--padding",
        choices=["valid", "same"],
        default="valid",
        help="same mirrors the edges, so that windows are centered on them too",
    )
    transform.add_argument(
        "--places",
        type=_path,
        metavar="FILE.npy",
        help="also save each tile's image number, row and column",
    )
    transform.add_argument(
        "--sources",
        type=_path,
        metavar="FILE.csv",
        help="also save a table of each row's file and frame, and each tile's row and column",
    )

    sample = command("sample", "draw samples from a model")
    sample.add_argument("model", type=_path, metavar="MODEL")
    sample.add_argument(
        "--out",
        type=_path,
        required=True,
        metavar="FILE",
        help=".npy for the values, or .png or .pdf for a picture",
    )
    sample.add_argument("-n", type=int, default=64, help="default: 64")
    sample.add_argument("--steps", type=int, default=300, metavar="N", help="default: 300")
    sample.add_argument("--seed", type=int, default=0, metavar="N")

    _add_denoise(command("denoise", "remove noise from an image"))
    _add_inpaint(command("inpaint", "fill in the masked pixels of an image"))
    _add_deblur(command("deblur", "undo a known blur"))
    _add_upscale(command("upscale", "enlarge an image"))

    export = command("export", "write a model for ONNX, MATLAB or the C library")
    export.add_argument("model", type=_path, metavar="MODEL")
    export.add_argument(
        "--out", type=_path, required=True, metavar="FILE", help=".onnx, .mat or .natcore"
    )
    export.add_argument(
        "--layer", type=_layer, help="for ONNX: a number, or a name; default: the top layer"
    )
    export.add_argument("--color", action="store_true", help="a deep prior's color form")

    info = command("info", "describe the build, and a model")
    info.add_argument("model", type=_path, nargs="?", metavar="MODEL")
    return parser


def _add_arrays(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument("--key", help="the array to read from files that hold several")
    parser.add_argument("--axes", help="the order of an array's axes, such as nhw, hwn or nhwc")


def _add_part(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--part",
        choices=["held-out", "all"],
        default="held-out",
        help="by default, only the part of the images that fit holds out",
    )


def _add_data(
    parser: argparse.ArgumentParser,
    name: str = "data",
    meaning: str = "files, stacks, videos or folders",
) -> None:
    parser.add_argument(name, type=_path, nargs="+", metavar="DATA", help=meaning)
    reading = parser.add_argument_group("reading images")
    reading.add_argument(
        "--luminance",
        choices=["linear", "log", "srgb"],
        help="default: linear, or what the model was trained on",
    )
    reading.add_argument(
        "--shrink-to",
        type=int,
        metavar="N",
        help="average pixels until the short side is near N, or not at all with 0; default: what "
        "the model was trained on, and for a fit with --frames, five times the patch's side",
    )
    _add_arrays(reading)
    reading.add_argument("--skip-corrupt", action="store_true", help="leave out unreadable files")


def _add_fit(fit: argparse.ArgumentParser) -> None:
    _add_data(fit)
    fit.add_argument("--out", type=_path, required=True, metavar="MODEL.npz")
    fit.add_argument(
        "--model",
        choices=[
            "three-layer",
            "two-layer",
            "deep",
            "hierarchy",
            "denoiser",
            "deep-denoiser",
            "ica",
            "isa",
            "tica",
        ],
        default="three-layer",
        help="default: three-layer",
    )
    fit.add_argument("--preset", choices=["quick", "paper"], default="paper", help="default: paper")
    fit.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    fit.add_argument(
        "--color",
        action=argparse.BooleanOptionalAction,
        help="learn from all the images' channels; default: only for a hierarchy",
    )
    fit.add_argument("--frames", type=int, metavar="N", help="learn from blocks of N frames")
    sizes = fit.add_argument_group("changes to the preset")
    sizes.add_argument("--patch-size", type=int, metavar="N")
    sizes.add_argument("--patches", type=int, metavar="N", help="the most patches to train on")
    sizes.add_argument("--mirror", action="store_true", help="train on mirror images too")
    sizes.add_argument(
        "--vectors", action="store_true", help="DATA are matrices with a sample a row"
    )
    for flag, meaning in (
        ("--components", "whitened dimensions to keep"),
        ("--filters", "units in layer 1"),
        ("--pools", "units in layer 2"),
        ("--outputs", "units in layer 3"),
        ("--steps", "optimizer steps"),
    ):
        sizes.add_argument(flag, dest=MODEL_FLAGS[flag], type=int, metavar="N", help=meaning)
    sizes.add_argument(
        "--layers",
        metavar="N,N,...",
        help="units in each layer, or filters in each stage, such as 300,100,50,30",
    )
    sizes.add_argument(
        "--estimator",
        metavar="NAME",
        help="deep: nce (default), cnce or dsm; two-layer: score-matching (default) or nce; "
        "hierarchy: score-matching (default) or cnce",
    )
    sizes.add_argument(
        "--precision",
        choices=["mixed", "float32", "float64"],
        help="mixed trains in 8 bits where that is as good",
    )
    sizes.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any parameter of the model's class, such as joint=false",
    )
    long = fit.add_argument_group("long runs")
    long.add_argument(
        "--memory",
        type=float,
        default=1500,
        metavar="MB",
        help="for images and samples; more are streamed (default: 1500)",
    )
    long.add_argument("--resume", action="store_true", help="go on from MODEL.npz.checkpoint")
    long.add_argument(
        "--checkpoint-interval", type=float, default=30, metavar="SECONDS", help="default: 30"
    )
    long.add_argument("--mpi", action="store_true", help="share the work among mpiexec's ranks")


def _add_encode(encode: argparse.ArgumentParser) -> None:
    encode.add_argument(
        "models", type=_path, nargs="+", metavar="MODEL", help="a file, or a pretrained name"
    )
    for flag, metavar, meaning in (
        ("--images", "FOLDER", "a folder, a zip or tar archive, or an array file"),
        ("--responses", "FILE", ".npy, .npz, .mat, HDF5 or CSV"),
        ("--out", "FOLDER", "for report.html, scores.csv and neurons.csv"),
    ):
        encode.add_argument(flag, type=_path, required=True, metavar=metavar, help=meaning)
    files = encode.add_argument_group("where the files leave it open")
    for flag, metavar, meaning in (
        ("--images-key", "NAME", "the array of images, in a file that holds several"),
        ("--images-axes", "AXES", "the order of its axes, such as nhw, hwn or nhwc"),
        ("--responses-key", "NAME", "the array of responses, in a file that holds several"),
        ("--responses-axes", "AXES", "the order of its axes, such as neurons,images,repeats"),
        ("--names-key", "NAME", "the column or list that names the image of each response"),
    ):
        files.add_argument(flag, metavar=metavar, help=meaning)
    files.add_argument("--by-order", action="store_true", help="ignore any names of images")
    framing = encode.add_argument_group("what is done to the images")
    framing.add_argument(
        "--crop", type=float, nargs="+", metavar="N", help="keep this side, or height and width"
    )
    framing.add_argument(
        "--center",
        type=float,
        nargs=2,
        default=(0, 0),
        metavar=("DOWN", "RIGHT"),
        help="of the crop, from the image's middle",
    )
    framing.add_argument(
        "--size", type=int, nargs="+", metavar="N", help="resize: short side, or height and width"
    )
    framing.add_argument(
        "--pixels-per-degree",
        type=float,
        metavar="N",
        help="of the images as given; --crop and --center are then in degrees",
    )
    framing.add_argument(
        "--resolution", type=float, metavar="N", help="resize to this many pixels a degree"
    )
    scoring = encode.add_argument_group("scoring")
    scoring.add_argument(
        "--layers", type=_layers, metavar="A,B,...", help="such as 1,2 or 2,2+3; default: all"
    )
    scoring.add_argument(
        "--readout", choices=["ridge", "gaussian"], default="ridge", help="default: ridge"
    )
    scoring.add_argument(
        "--grid", type=int, metavar="N", help="pool in N x N cells; default: 4, or 8 for gaussian"
    )
    scoring.add_argument("--folds", type=int, default=5, metavar="N", help="default: 5")
    scoring.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    scoring.add_argument(
        "--optimal",
        type=int,
        default=8,
        metavar="N",
        help="synthesize optimal images for the N best-predicted neurons; default: 8",
    )


def _add_restoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=_path, metavar="IMAGE")
    parser.add_argument("--out", type=_path, required=True, metavar="FILE")
    parser.add_argument("--prior", type=_path, metavar="MODEL", help="default: deep-denoiser")
    parser.add_argument(
        "--sigma",
        type=_sigma,
        help="the noise's standard deviation, in the file's own values (25 of 255 is 6425 in 16 "
        "bits): a number, one a channel as in 18,12,20, or a file with a map; default: estimated",
    )
    _add_arrays(parser)
    parser.add_argument("--alpha", action="store_true", help="the last channel is alpha")
    parser.add_argument(
        "--nodata", type=float, metavar="VALUE", help="the value of missing pixels, such as nan"
    )
    doubt = parser.add_argument_group("how sure the result is")
    doubt.add_argument(
        "--spread",
        type=_path,
        metavar="FILE",
        help="also save each pixel's standard deviation over posterior samples, as .tif or .npy",
    )
    doubt.add_argument("--samples", type=int, default=16, metavar="N", help="default: 16")
    doubt.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _add_denoise(denoise: argparse.ArgumentParser) -> None:
    _add_restoring(denoise)
    denoise.add_argument(
        "--noise",
        choices=["gaussian", "white", "poisson"],
        default="gaussian",
        help="what is known of the noise; poisson is for counts of photons",
    )
    denoise.add_argument("--gain", type=float, help="the file's values for one photon")
    denoise.add_argument("--read-noise", type=float, help="the deviation where there is no light")


def _add_inpaint(inpaint: argparse.ArgumentParser) -> None:
    _add_restoring(inpaint)
    inpaint.add_argument(
        "--mask",
        type=_path,
        required=True,
        help="an image: light, or opaque, where pixels are missing",
    )


def _add_deblur(deblur: argparse.ArgumentParser) -> None:
    _add_restoring(deblur)
    deblur.add_argument(
        "--kernel",
        type=_number_or_path,
        required=True,
        metavar="FILE|WIDTH",
        help="a picture of the blur, or a Gaussian's standard deviation in pixels",
    )


def _add_upscale(upscale: argparse.ArgumentParser) -> None:
    _add_restoring(upscale)
    upscale.add_argument("--factor", type=int, default=2, help="2, 3 or 4; default: 2")
    upscale.add_argument(
        "--shrunk-by",
        choices=["bicubic", "area"],
        default="bicubic",
        help="how the image is taken to have been made; area sharpens less",
    )

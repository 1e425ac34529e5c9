"""Which reader opens which file."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from natimg._io import (
    arrays,
    cifar,
    hdf5,
    matlab,
    netpbm,
    pillow,
    png,
    records,
    text,
    tiff,
    van_hateren,
    video,
)
from natimg._io.axes import open_array
from natimg._io.image_stack import Cache, ImageStack
from natimg._io.read_options import ReadOptions
from natimg._utils.archive import is_archive

Reader = Callable[[Path, Cache, ReadOptions], list[ImageStack]]

# Without a handler, what the decoders log would be printed. A program's own handlers still get it.
for _library in ("imagecodecs", "netpbmfile", "PIL", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


# Pictures often have the wrong suffix, or none.
_BY_FIRST_BYTES: dict[bytes, Reader] = {
    re.escape(png.SIGNATURE): png.open_png,
    rb"II[*+]\0|MM\0[*+]": tiff.open_tiff,
    netpbm.SIGNATURE.pattern: netpbm.open_netpbm,
    rb"GIF8|\xff\xd8\xff|RIFF....WEBP": pillow.open_with_pillow,
}
_READERS: dict[str, Reader] = {
    ".png .apng .jpg .jpeg .jpe .jfif .bmp .dib .tif .tiff .btf": pillow.open_with_pillow,
    ".gif .webp .pbm .pgm .ppm .pnm .pam": pillow.open_with_pillow,
    " ".join(van_hateren.SUFFIXES): van_hateren.open_van_hateren,
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".mat": matlab.open_mat,
    ".h5 .hdf5": hdf5.open_hdf5,
    ".bin": records.open_records,
    ".pkl .pickle": cifar.open_batch,
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .mts .m2ts .wmv .ogv .3gp .y4m": video.open_video,
}
READERS = {suffix: reader for suffixes, reader in _READERS.items() for suffix in suffixes.split()}
_CIFAR_BATCH = re.compile(r"data_batch_\d+|test_batch|train|test")

_ADVICE = {
    ".heic .heif .hif .avif .jxl .jp2 .j2k .jpf .jpx .jxr .mpo .psd .xcf .tga .pcx .qoi .sgi "
    ".ras .exr .hdr .pfm": "convert to PNG or TIFF, for instance with ImageMagick",
    ".dng .raw .cr2 .cr3 .crw .nef .nrw .arw .sr2 .srf .raf .orf .rw2 .rwl .pef .srw .x3f .3fr "
    ".iiq .mrw .kdc .dcr .erf": "develop to 16-bit TIFF, for instance with darktable or rawpy",
    ".czi .nd2 .lif .lsm .stk .oib .oir .ims .svs .ndpi .dm3 .dm4 .mrc .dcm .nii .nrrd .fits "
    ".fit": "export to TIFF, for instance with Fiji",
}
UNREAD = {suffix: advice for suffixes, advice in _ADVICE.items() for suffix in suffixes.split()}


def format_of(path: Path) -> str:
    return ".pkl" if _CIFAR_BATCH.fullmatch(path.name) else path.suffix.lower()


def is_image_file(path: Path) -> bool:
    """Whether it is named like one, and is not a model."""
    return format_of(path) in READERS and not (format_of(path) == ".npz" and is_archive(path))


def is_picture(path: Path) -> bool:
    """As against a file of arrays or records."""
    return READERS.get(format_of(path)) is pillow.open_with_pillow


def is_video(path: Path) -> bool:
    return READERS.get(format_of(path)) is video.open_video


def open_file(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    suffix = format_of(path)
    if suffix in UNREAD:
        raise ValueError(f"natimg does not read {suffix} files: {UNREAD[suffix]}")
    if suffix in text.SUFFIXES and options.to_write_back:  # a kernel or vectors, never a data set
        return open_array(text.read_matrix(path).view, options)
    if not path.is_file() or not path.stat().st_size:
        raise ValueError("it is empty, or is a link that leads nowhere")
    if is_picture(path) or suffix not in READERS:
        with path.open("rb") as file:
            start = file.read(12)
        for signature, reader in _BY_FIRST_BYTES.items():
            if re.match(signature, start, re.DOTALL):
                return reader(path, cache, options)
    if suffix not in READERS:
        raise ValueError(f"its extension is not one of {' '.join(READERS)}")
    return READERS[suffix](path, cache, options)

"""Netpbm files as editors and users' own scripts write them, and files with nothing in them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from natimg import load_images, read_image

# The first values would pass for a header of their own.
PIXELS = np.array([[2, 2, 255, 35], [10, 13, 32, 200], [0, 7, 99, 1]], np.uint8)
HEADER = ["# made in the lab", "", "# by a script", "4 3 # its size", "255"]
ROWS = [" ".join(map(str, row)) for row in PIXELS]


def text_file(folder, rows):
    (folder / "a.pgm").write_text("\n".join(["P2", "4 3", "255", *rows]))
    return folder / "a.pgm"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("header", [HEADER, ["# made in the lab", "4 3", "255"]])
def test_comments_with_any_line_end(tmp_path, header, line_end):
    in_text = line_end.join(["P2", *header, ROWS[0] + " # the top", *ROWS[1:], ""]).encode()
    in_bytes = line_end.join(["P5", *header, ""]).encode() + PIXELS.tobytes()
    for content in (in_text, in_bytes):
        (tmp_path / "a.pgm").write_bytes(content)
        assert_allclose(read_image(tmp_path / "a.pgm"), PIXELS / 255, atol=1e-7)


@pytest.mark.parametrize("bits", ["0 1 1\n1 0 0\n", "011\n100\n", "011100"])
def test_bits_with_and_without_spaces(tmp_path, bits):
    (tmp_path / "a.pbm").write_text(f"P1\n3 2\n{bits}")
    assert read_image(tmp_path / "a.pbm").tolist() == [[1, 0, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS[:2], "holds 8 values, and its header calls for 12"),
        ([f"{row} 5" for row in ROWS], "holds 15 values, and its header calls for 12"),
        (["2.000e+00 2 255 35", *ROWS[1:]], "holds '2.000e.00', not a whole number from 0 to 255"),
        (["-2 2 255 35", *ROWS[1:]], "holds '-2'"),
        (["2 2 256 35", *ROWS[1:]], "holds '256'"),
        ([row.replace(" ", ",") for row in ROWS], "holds '2,2,255,35'"),
    ],
)
def test_wrong_values_are_named(tmp_path, rows, cause):
    with pytest.raises(ValueError, match=f"a.pgm: it {cause}"):
        read_image(text_file(tmp_path, rows))


def test_a_header_without_a_size(tmp_path):
    (tmp_path / "a.pgm").write_text("P2\nwidth 4, height 3\n")
    with pytest.raises(ValueError, match="a.pgm: its header does not give a size"):
        read_image(tmp_path / "a.pgm")


@pytest.mark.parametrize("suffix", [".pgm", ".png", ".tif", ".npy", ".npz", ".mat", ".h5", ".bin"])
def test_an_empty_file(tmp_path, suffix):
    (tmp_path / f"b{suffix}").touch()
    with pytest.raises(ValueError, match=f"b{suffix}: it is empty"):
        read_image(tmp_path / f"b{suffix}")
    text_file(tmp_path, ROWS)
    with pytest.warns(UserWarning, match="it is empty"):
        assert len(load_images(tmp_path, skip_corrupt=True)) == 1

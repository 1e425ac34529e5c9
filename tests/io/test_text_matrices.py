"""Kernels and vectors in CSV or text, as programs and people save them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg._data.loading import read_single

MATRIX = np.array([[0.5, 1.25, 0], [2, 4.5, 1e-5], [0.25, -1, 3]])
CLEAN = "0.5,1.25,0\n2,4.5,1e-5\n0.25,-1,3\n"


def read(folder, text, encoding="utf-8"):
    (folder / "a.csv").write_bytes(text.encode(encoding))
    return read_single(folder / "a.csv", "the kernel").pixels[0, ..., 0]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " ", "   "])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("header", ["", "x1,x2,x3\n", "# a comment\n", "Blur\n\n4nm,b,c\n"])
def test_separators_line_ends_and_headers(tmp_path, separator, line_end, header):
    text = f"{header}{CLEAN}\n\n".replace(",", separator).replace("\n", line_end)
    assert_array_equal(read(tmp_path, text), MATRIX)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    for header in ("", "µ,é,c\n"):
        assert_array_equal(read(tmp_path, header + CLEAN, encoding), MATRIX)


@pytest.mark.parametrize(
    "columns", [None, ["a", "b c", "d"], [1, 2, 3], [-1, 0, 1], [400, 450, 500]]
)
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"sep": "\t"}, {"sep": " "}, {"sep": ";", "decimal": ","}, {"quoting": 1}]
)
def test_as_pandas_writes_it(tmp_path, columns, index, options):
    text = pd.DataFrame(MATRIX, columns=columns).to_csv(index=index, **options)
    assert_array_equal(read(tmp_path, text), MATRIX)


@pytest.mark.parametrize(("corner", "separator"), [('"",', ","), ("", " ")])
def test_as_r_writes_it(tmp_path, corner, separator):
    rows = [f'"{number}",{row}' for number, row in zip((4, 9, 11), CLEAN.split())]
    text = "\n".join([f'{corner}"V1","V2","V3"', *rows]).replace(",", separator)
    assert_array_equal(read(tmp_path, text), MATRIX)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n", "holds no numbers"),
        ("1,2\n3,4,5\n", "line 2 has 3 values, and line 1 has 2"),
        ("1,NA\n3,4\n", "line 1: .*'NA'"),
        (",2,5\n3,4,5\n", "line 1: .*''"),
        ("5;1,234\n3;4\n", "line 1: .*comma in '1,234'"),
        ("#DIV/0!,2\n3,4\n5,6\n", "line 1: '#DIV/0!' is not"),
        ("NA,NA\n3,4\n5,6\n", "line 1: 'NA' is not"),
        ('"1,200.5",2\n3,4\n', "line 1: '1,200.5' is not"),
        ("0,1\n0.5,0.25\n", "line 1 could be data or a header"),
        ("0,1,2\n5,4,5\n", "line 1 could be data or a header"),
        ("1,2,3\n5,4,5\n", "line 1 could be data or a header"),
        ("0,0.5\n1,0.7\n2,0.1\n", "first column.*rows' numbers"),
    ],
)
def test_the_line_and_the_cause_are_named(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"a.csv: .*{cause}"):
        read(tmp_path, text)


def test_a_kernel_and_vectors_in_text(command, scene, rng):
    kernel, image = np.outer([1, 2, 1], [1, 3, 2]), scene[:24, :24, 0]
    np.savetxt("kernel.txt", kernel)
    assert_allclose(natimg.deblur(image, "kernel.txt", 0.1), natimg.deblur(image, kernel, 0.1))
    vectors = rng.laplace(size=(300, 4))
    np.save("x.npy", vectors)
    pd.DataFrame(vectors).to_csv("x.csv")
    for suffix in ("npy", "csv"):
        command(f"fit x.{suffix} --vectors --model two-layer --steps 5 --out {suffix}.npz")
    assert_array_equal(natimg.load("csv.npz").filters_, natimg.load("npy.npz").filters_)
    command("transform csv.npz x.csv --out y.npy")  # though four columns could be 2 x 2 pixels
    assert_allclose(np.load("y.npy"), natimg.load("csv.npz").transform(vectors), rtol=1e-5)


def test_rows_that_end_as_in_matlab(tmp_path):
    assert_array_equal(read(tmp_path, CLEAN.replace("\n", ";\n").replace(",", " ")), MATRIX)

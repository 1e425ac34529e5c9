"""From figures to the contents of their files, which takes longer than all the analyses.

Each worker process imports this module, so it imports none of the models.
"""

import base64
import io
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from math import ceil
from multiprocessing import Pipe, current_process
from typing import Any, NamedTuple, Self

import loky
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import natcore
from natimg._utils.signals import exiting_on_sigterm
from natimg._utils.types import Array

STYLE: Any = ["default", {"pdf.fonttype": 42, "font.size": 9}]  # TrueType, as journals ask
_DPI = 200
_MOVIE_WIDTH = 1300  # pixels, at least
_FRAME_MS = 160
_MOST_PROCESSES = 4  # more would wait for figures, and each takes memory


class Movie(NamedTuple):
    canvases: list[Array]  # one for each frame


# A name for its files, a title, a caption and itself.
CaptionedFigure = tuple[str, str, str, Figure | Movie]


class Rendered(NamedTuple):
    files: dict[str, bytes]  # by their endings
    webp: str  # in base 64, for the page
    width: int
    height: int


def rendered(figure: Figure, kind: str) -> bytes:
    """As a file of any kind that Matplotlib writes."""
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=_DPI)
    return content.getvalue()


def _render_movie(movie: Movie) -> Rendered:
    canvases = np.nan_to_num(movie.canvases, nan=1)
    levels = np.broadcast_to(np.rint(255 * canvases), (*canvases.shape[:3], 3)).astype(np.uint8)
    scale = ceil(_MOVIE_WIDTH / levels.shape[2])
    first, *others = (Image.fromarray(frame.repeat(scale, 0).repeat(scale, 1)) for frame in levels)
    gif, webp = io.BytesIO(), io.BytesIO()
    looped: Any = {"save_all": True, "append_images": others, "duration": _FRAME_MS, "loop": 0}
    first.save(gif, "GIF", **looped)
    first.save(webp, "WEBP", lossless=True, **looped)
    return Rendered(
        {"gif": gif.getvalue()}, base64.b64encode(webp.getvalue()).decode(), *first.size
    )


def render(figure: Figure | Movie) -> Rendered:
    """A figure is laid out once, and drawn once in pixels and once in lines."""
    if isinstance(figure, Movie):
        return _render_movie(figure)
    png, webp = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(STYLE):
        figure.set_dpi(_DPI)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        size = canvas.get_width_height()
        picture = Image.frombytes("RGBA", size, canvas.buffer_rgba()).convert("RGB")
        figure.set_layout_engine(None)
        pdf = rendered(figure, "pdf")
    picture.save(png, "PNG", dpi=(_DPI, _DPI), compress_level=3)
    picture.save(webp, "WEBP", quality=88, method=2)
    files = {"pdf": pdf, "png": png.getvalue()}
    return Rendered(files, base64.b64encode(webp.getvalue()).decode(), *size)


def _end_with_parent(pipe: Any) -> None:
    """However a process ends, the system closes its end of a pipe."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


class PageFigure(NamedTuple):
    name: str
    title: str
    caption: str
    picture: Callable[[], Rendered]  # it waits until that is ready


class Renderer(ExitStack):
    """Matplotlib holds the GIL, so within this other processes render while this one goes on.

    Unlike those of multiprocessing, loky's do not run the caller's script again.
    """

    def __enter__(self) -> Self:
        self._figures: list[PageFigure] = []
        self._pool = None
        n_cores = natcore.build_info().threads
        if n_cores > 1 and not current_process().daemon:  # which may have no children
            n_processes = min(n_cores - 1, _MOST_PROCESSES)
            self.enter_context(exiting_on_sigterm())
            workers_end, own_end = Pipe(duplex=False)
            self.callback(workers_end.close)
            self.callback(own_end.close)
            self._pool = loky.ProcessPoolExecutor(
                n_processes, initializer=_end_with_parent, initargs=(workers_end,)
            )
            self.callback(self._pool.shutdown)
        return self

    def submit(self, parts: Iterable[CaptionedFigure]) -> list[PageFigure]:
        figures = [
            PageFigure(name, title, caption, self._start(figure))
            for name, title, caption, figure in parts
        ]
        self._figures += figures
        return figures

    def _start(self, figure: Figure | Movie) -> Callable[[], Rendered]:
        if self._pool is not None:
            job = self._pool.submit(render, figure)
            self.callback(job.cancel)  # so that an error need not wait for all the figures
            return job.result
        done = render(figure)
        return lambda: done

    def files(self) -> dict[str, bytes]:
        """Of all the figures, by name. Call it before leaving."""
        return {
            f"{figure.name}.{ending}": content
            for figure in self._figures
            for ending, content in figure.picture().files.items()
        }

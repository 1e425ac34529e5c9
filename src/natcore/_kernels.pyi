from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from natcore._arrays import Array
from natcore._int8 import Int8
from natcore._stack import Stack
from natcore._structures import Block, BuildInfo, Gain, ImageResults, Loss, Network, Noise

def build_info() -> BuildInfo: ...
def gain_control(gain: Gain | Stack, x: ArrayLike) -> Array: ...
def forward(network: Network | Stack, x: ArrayLike, layer: str | None = None) -> Array: ...
def encode_int8(x: ArrayLike) -> Array: ...
def forward_int8(stack: Stack, x: ArrayLike | Int8, preconditioner: Any = None) -> Array: ...
def evaluate_images(
    stack: Stack,
    images: ArrayLike,
    *,
    maps: bool = ...,
    log_p: bool = ...,
    score: bool = ...,
    padded: bool = ...,
) -> ImageResults: ...
def match_images(
    stack: Stack,
    images: ArrayLike,
    targets: ArrayLike,
    *,
    gradient: bool | Array = ...,
) -> Loss: ...
def feature_maps(
    network: Network | Stack,
    frames: ArrayLike,
    window: tuple[int, int, int],
    *,
    stride: tuple[int, int] = ...,
    layer: str | None = None,
    out: Array | None = None,
) -> Array: ...
def gabor_grid(
    network: Network | Stack,
    shape: tuple[int, int],
    *,
    frequency: float,
    sigma: float,
    rows: ArrayLike,
    columns: ArrayLike,
    orientations: ArrayLike,
    phases: ArrayLike,
    layer: str | None = None,
) -> Array: ...
def activations(block: Block | Stack, x: ArrayLike) -> Array: ...
def log_density(block: Block | Stack, x: ArrayLike) -> Array: ...
def score(
    block: Block | Stack, x: ArrayLike, pull: ArrayLike | None = None
) -> tuple[Array, Array]: ...
def image_score(block: Block | Stack, image: ArrayLike) -> Array: ...
def draw_noise(noise: Noise, n: int, n_inputs: int, dtype: DTypeLike = ...) -> Array: ...
def nce(
    block: Block | Stack,
    data: ArrayLike | Int8,
    noise: Noise,
    n_noise: int | None = None,
    *,
    index: ArrayLike | None = None,
    noise_samples: ArrayLike | Int8 | None = None,
    noise_index: ArrayLike | None = None,
    gradient: bool | Array = True,
    int8: bool = False,
    thinning: float = 0.0,
    quartets: bool = False,
) -> Loss: ...
def score_matching(
    block: Block | Stack,
    data: ArrayLike | Int8,
    form: Literal["euclidean", "spherical", "denoising"] = "euclidean",
    *,
    index: ArrayLike | None = None,
    sigma: float | None = None,
    image_side: int | None = None,
    noise: Noise = ...,
    gradient: bool | Array = True,
    int8: bool = False,
    n_draws: int = 1,
) -> Loss: ...
def conditional_nce(
    block: Block | Stack,
    data: ArrayLike | Int8,
    sigma: float,
    *,
    noise: Noise = ...,
    n_draws: int = 1,
    index: ArrayLike | None = None,
    gradient: bool | Array = True,
    int8: bool = False,
    thinning: float = 0.0,
) -> Loss: ...
def mean_log_density(
    block: Block | Stack,
    data: ArrayLike | Int8,
    *,
    weights: ArrayLike | None = None,
    index: ArrayLike | None = None,
    gradient: bool | Array = True,
) -> Loss: ...
def ica_sums(
    filters: ArrayLike, data: ArrayLike | Int8, *, int8: bool = False
) -> tuple[Array, Array]: ...
def adam_step(
    parameters: Array,
    gradient: ArrayLike,
    first_moment: Array,
    second_moment: Array,
    *,
    step: int,
    step_size: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    lower: float = ...,
) -> None: ...

from ._data.images import load_images as load_images
from ._data.images import read_image as read_image
from ._data.patches import PatchStream as PatchStream
from ._data.patches import sample_patches as sample_patches
from ._data.synthetic import make_isa as make_isa
from ._models.three_layer import ThreeLayerModel as ThreeLayerModel

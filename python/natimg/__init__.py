"""Hierarchical models of natural images.

The examples in natimg's docstrings all go on from these lines:

>>> import numpy as np
>>> import skimage.data
>>> import natcore
>>> import natimg
>>> from natimg import analysis, inverse, layers, neural, objectives, plot
>>> photo = skimage.data.camera() / 255
>>> patches = natimg.sample_patches([photo], 1000, 32, rng=0)
>>> model = natimg.pretrained("three-layer")
>>> fits, fields = analysis.fit_gabors(model), analysis.receptive_fields(model)
>>> clean = photo[100:164, 200:264]
>>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
"""

import lazy_loader

from natimg._serialization import old_modules as _old_modules

_old_modules.install()

# Names load on first use, which keeps `import natimg` and the command line's help quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

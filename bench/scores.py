"""How near restored images are to the clean ones."""

import numpy as np


def psnr(result, clean):
    """For images from 0 to 1. The result is rounded to 8 bits, and no border is cropped."""
    return -10 * np.log10(np.mean((np.rint(result.clip(0, 1) * 255) / 255 - clean) ** 2))


def mean_psnr(results, cleans):
    return np.mean([psnr(result, clean) for result, clean in zip(results, cleans)])

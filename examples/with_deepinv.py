"""
The prior in a deepinv solver
=============================

One step down the prior's energy is a denoiser, which any plug-and-play solver can use.
"""

import deepinv as dinv
import matplotlib.pyplot as plt
import skimage.data
import torch

import natimg


class PriorDenoiser(dinv.models.Denoiser):
    def __init__(self, prior):
        super().__init__()
        self.prior = prior.to_torch().requires_grad_(False)

    def forward(self, x, sigma):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            (uphill,) = torch.autograd.grad(self.prior.energy(x, sigma).sum(), x)
        return x.detach() - sigma**2 * uphill


SIGMA = 0.02
image = torch.tensor(skimage.data.camera()[60:252, 150:342] / 255).float()[None, None]
physics = dinv.physics.BlurFFT(
    img_size=image.shape[1:],
    filter=dinv.physics.functional.gaussian_blur(sigma=(2.5, 1.0), angle=30.0),
    noise_model=dinv.physics.GaussianNoise(SIGMA, rng=torch.Generator().manual_seed(0)),
)
blurred = physics(image)
solver = dinv.optim.DPIR(SIGMA, denoiser=PriorDenoiser(natimg.pretrained("deep-denoiser")))
restored = solver(blurred, physics)

_, axes = plt.subplots(1, 2, figsize=(6.4, 3.5), layout="constrained")
for ax, (name, picture) in zip(axes, {"blurred": blurred, "restored": restored}.items()):
    ax.imshow(picture.squeeze(), "gray", vmin=0, vmax=1)
    ax.set_title(f"{name}: {dinv.metric.PSNR()(picture, image).item():.1f} dB")
    ax.set_axis_off()
plt.show()

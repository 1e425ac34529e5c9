"""
PyTorch
=======

A model becomes a module, is tuned by an optimizer of PyTorch's, and comes back. Here the prior is
adapted to one kind of picture: printed text.
"""

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
import torch

import natimg

SIGMA = 0.15
page = skimage.data.page() / 255
to_learn_from, to_test_on = page[:, :200], page[:, 200:]
crops = torch.tensor(natimg.sample_patches([to_learn_from], 800, 32, rng=0))[:, None]

prior = natimg.pretrained("deep-denoiser")
module = prior.to_torch(sigma=SIGMA)  # add .to("cuda"), here and to the crops, for a GPU
optimizer = torch.optim.Adam(module.stack.parameters(), 1e-4)
generator = torch.Generator().manual_seed(0)
for clean in crops.split(8):
    noisy = (clean + SIGMA * torch.randn(clean.shape, generator=generator)).requires_grad_()
    (uphill,) = torch.autograd.grad(module.energy(noisy).sum(), noisy, create_graph=True)
    optimizer.zero_grad()
    torch.mean((noisy - SIGMA**2 * uphill - clean) ** 2).backward()
    optimizer.step()
    module.constrain()
tuned = prior.from_torch(module)

# %%
# The tuned prior is an ordinary one, which can be saved, and runs on natimg's own kernels.
noisy = to_test_on + np.random.default_rng(0).normal(0, SIGMA, to_test_on.shape)
pictures = {
    "noisy": noisy,
    "as shipped": natimg.denoise(noisy, SIGMA, prior=prior),
    "tuned": natimg.denoise(noisy, SIGMA, prior=tuned),
}
_, axes = plt.subplots(1, 3, figsize=(8, 3.1), layout="constrained")
for ax, (name, picture) in zip(axes, pictures.items()):
    ax.imshow(picture, "gray", vmin=0, vmax=1)
    ax.set_title(f"{name}: {-10 * np.log10(np.mean((picture - to_test_on) ** 2)):.2f} dB")
    ax.set_axis_off()
plt.show()

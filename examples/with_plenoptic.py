"""
Metamers and eigendistortions, with plenoptic
=============================================

What does each layer keep of a picture, and which changes does it notice?
"""

import matplotlib.pyplot as plt
import plenoptic as po
import skimage.data
import torch

import natimg

po.set_seed(0)
model = natimg.pretrained("three-layer")
image = torch.tensor(skimage.data.camera()[90:218:2, 180:308:2] / 255).float()[None, None]
layers = {}
for number in (1, 2, 3):
    layers[f"layer {number}"] = module = model.to_torch(number, stride=4, padding="same").eval()
    po.remove_grad(module)


def show(axes, pictures):
    for ax, (title, picture) in zip(axes, pictures.items()):
        ax.imshow(picture.detach().squeeze(), "gray")
        ax.set_title(title, fontsize=10)
        ax.set_axis_off()


# %%
# A metamer starts as noise, and is changed until a layer responds as it does to the picture. Gain
# control hides brightness and contrast from every layer. From layer 2 up, the sign of an edge is
# lost too.
metamers = {"the picture": image}
for name, module in layers.items():
    metamer = po.Metamer(image, module)
    metamer.setup(0.5 + 0.02 * torch.randn_like(image), optimizer_kwargs={"lr": 0.003})
    metamer.synthesize(max_iter=300, stop_criterion=1e-9)
    print(f"{name}: the loss fell to {metamer.losses[-1] / metamer.losses[0]:.1%} of its start")
    metamers[name] = metamer.metamer
show(plt.subplots(1, 4, figsize=(9, 2.6), layout="constrained")[1], metamers)

# %%
# Eigendistortions are the changes to the picture that a layer notices most and least. It notices
# most what is added to a flat part, where gain control is strongest. So many changes go almost
# unnoticed that these few steps find only a mixture of them.
most, least = {}, {}
for name, module in layers.items():
    found = po.Eigendistortion(image, module)
    found.synthesize(max_iter=60)
    most[f"{name} notices most"], least[f"{name} notices least"] = found.eigendistortions
_, axes = plt.subplots(2, 3, figsize=(7, 5), layout="constrained")
show(axes.flat, most | least)
plt.show()

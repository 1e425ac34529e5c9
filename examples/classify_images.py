"""
Features for a classifier
=========================

Classify images by each layer's features, by those of random filters, and by their pixels.

The task is to say which of twelve photographs a crop is from. Training crops come from the left
halves and test crops from the right, and each loses its own brightness and contrast.
"""

from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import natimg

NAMES = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins"]
NAMES += ["grass", "gravel", "moon", "page", "rocket", "text"]
SIDE, N_CROPS = 48, 100
photos = natimg.load_images([getattr(skimage.data, name)() for name in NAMES])
labels = np.repeat(NAMES, N_CROPS)


def crops_from(half):
    halves = [np.array_split(photo, 2, axis=1)[half] for photo in photos]
    crops = np.concatenate([natimg.sample_patches(each, N_CROPS, SIDE, rng=0) for each in halves])
    crops -= crops.mean(axis=(1, 2), keepdims=True)
    return crops / (crops.std(axis=(1, 2), keepdims=True) + 1e-6)


learned = natimg.pretrained("three-layer")
# The same whitening, gain control and pools, on filters of the same lengths that point anywhere.
random = deepcopy(learned)
directions = np.random.default_rng(0).standard_normal(learned.weights1_.shape)
directions /= np.linalg.norm(directions, axis=1, keepdims=True)
random.weights1_[:] = directions * np.linalg.norm(learned.weights1_, axis=1, keepdims=True)

features = {"pixels": FunctionTransformer(lambda crops: crops.reshape(len(crops), -1))}
for name, model in (("random filters", random), ("learned", learned)):
    for layer in (1, 2, 3):
        features[f"{name}, layer {layer}"] = natimg.ImageFeatures(
            model, layer=layer, grid=1, stride=8
        )

train, test = crops_from(0), crops_from(1)
accuracies = {}
for name, transformer in features.items():
    classifier = make_pipeline(transformer, StandardScaler(), LogisticRegression(max_iter=2000))
    accuracies[name] = classifier.fit(train, labels).score(test, labels)
    print(f"{name:24} {accuracies[name]:.1%}")

_, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.barh(list(accuracies), list(accuracies.values()))
ax.set(xlabel="share of test crops that it gets right")
ax.invert_yaxis()
plt.show()

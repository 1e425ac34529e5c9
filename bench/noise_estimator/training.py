"""Fitting the network in PyTorch, and putting its weights into the form that natimg reads."""

import numpy as np
import torch
from torch import nn

from natimg.inverse._noise_estimator import IMBALANCE_SHARE, LEVEL, SPECTRA, TILT

WIDTH, N_BLOCKS, BATCH_SIZE = 128, 4, 512
VARIANCE_FLOOR = 0.1


class Network(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.first = nn.Linear(n_inputs, WIDTH)
        self.inner = nn.ModuleList(nn.Linear(WIDTH, 2 * WIDTH) for _ in range(N_BLOCKS))
        self.outer = nn.ModuleList(nn.Linear(2 * WIDTH, WIDTH, bias=False) for _ in range(N_BLOCKS))
        self.last = nn.Linear(WIDTH, n_outputs)

    def forward(self, inputs):
        state = self.first(inputs)
        for inner, outer in zip(self.inner, self.outer):
            state = state + outer(torch.relu(inner(state)))
        return self.last(state)


def loss_of(outputs, imbalance, targets):
    """The absolute error, whose minimum is the median: noise that is probably white comes out
    exactly white. The columns are those of `examples`."""
    channel_scales = outputs[:, [IMBALANCE_SHARE]] * imbalance
    found = torch.column_stack([outputs[:, [LEVEL, TILT]], channel_scales, outputs[:, SPECTRA]])
    weights = torch.tensor([2, 0.7, *[1] * 3, *[0.15] * (targets.shape[1] - 5)])
    errors = (found - targets.nan_to_num()).abs() * ~targets.isnan()
    return (errors @ weights).mean()


def trained_weights(inputs, targets, n_epochs, held_out_share=0.03):
    torch.manual_seed(0)
    mean, whitening = inputs.mean(axis=0), _whitening(inputs)
    x, y = torch.from_numpy((inputs - mean) @ whitening.T), torch.from_numpy(targets)
    imbalance = torch.from_numpy(inputs[:, -3:])
    n_train = round(len(x) * (1 - held_out_share))
    network = Network(x.shape[1], y.shape[1] - 2)  # one output stands for three channels
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.2, fused=True)
    n_batches = n_train // BATCH_SIZE
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 2e-3, n_epochs * n_batches, pct_start=0.1
    )
    for epoch in range(1, n_epochs + 1):
        for batch in torch.randperm(n_train)[: n_batches * BATCH_SIZE].split(BATCH_SIZE):
            optimizer.zero_grad()
            loss = loss_of(network(x[batch]), imbalance[batch], y[batch])
            loss.backward()
            optimizer.step()
            schedule.step()
        if epoch % 10 == 0:
            held_out = loss_of(network(x[n_train:]), imbalance[n_train:], y[n_train:])
            print(
                f"epoch {epoch}: loss {loss.item():.3f}, held out {held_out.item():.3f}", flush=True
            )
    with torch.no_grad():  # so that it takes the inputs as they are
        network.first.weight.copy_(network.first.weight @ torch.from_numpy(whitening))
        network.first.bias -= network.first.weight @ torch.from_numpy(mean)
    return {
        "first": _with_bias(network.first),
        "inner": np.float16([_with_bias(layer) for layer in network.inner]),
        "outer": np.float16([layer.weight.detach().numpy() for layer in network.outer]),
        "last": _with_bias(network.last),
    }


def _whitening(inputs):
    """The inputs are highly correlated, and what matters is in their small differences."""
    variances, directions = np.linalg.eigh(np.corrcoef(inputs.T))
    whitening = directions / np.sqrt(variances + VARIANCE_FLOOR) @ directions.T
    return np.float32(whitening / inputs.std(axis=0))


def _with_bias(layer):
    return torch.column_stack([layer.weight, layer.bias]).detach().numpy()

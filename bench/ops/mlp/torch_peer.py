"""The MLP in PyTorch, in f16: cuBLAS's fused bias and ReLU to predict, autograd and fused steps to train."""

import warnings
from typing import Any

import numpy as np

from vkiln.bench.core.benchmark import Session, Trial
from vkiln.bench.core.checks import require_close
from vkiln.bench.ops.mlp.workload import GRADIENT_TOLERANCE, LR, MlpWorkload
from vkiln.bench.peers import require, torch, version

_SUM = 2  # ATen's number for this reduction


def predict(session: Session, workload: MlpWorkload) -> Trial:
    library, x = require("torch"), torch.tensor(session, workload.x(), "f16")
    *hidden, (last, last_bias) = _layers(session, workload)

    def run() -> Any:
        values = x
        for weight, bias in hidden:
            values = library._addmm_activation(bias, values, weight.T)
        return library.addmm(last_bias, values, last.T)

    return torch.trial(session, run, lambda: workload.output(np.float16), "f16")


def train(session: Session, workload: MlpWorkload) -> Trial:
    library, layers = require("torch"), _layers(session, workload)
    warnings.filterwarnings("ignore", "Attempting to run cuBLAS")  # autograd's thread then sets itself up
    functional = library.nn.functional
    x, target = (torch.tensor(session, array, "f16") for array in (workload.x(), workload.target()))
    parameters = [each.requires_grad_() for kind in zip(*layers, strict=True) for each in kind]
    # The mean's own gradient underflows f16 at large batches. Scaling it this way costs no extra kernel.
    factor = torch.tensor(session, np.array(256 / workload.batch), "f16")
    scale = float(factor) * target.numel()
    if workload.optimizer == "adam":  # its moments are f16 too, in which the usual eps would vanish
        optimiser = library.optim.Adam(parameters, LR, eps=1e-3, fused=True, capturable=not session.small)
    else:
        optimiser = library.optim.SGD(parameters, LR / scale, fused=True)

    def run() -> Any:
        optimiser.zero_grad()
        y = x
        for weight, bias in layers[:-1]:
            y = functional.linear(y, weight, bias).relu_()
        y = functional.linear(y, *layers[-1])
        loss = functional.mse_loss(y.detach(), target)
        y.backward(library.ops.aten.mse_loss_backward(factor, y.detach(), target, _SUM))
        optimiser.step()
        return loss

    def check() -> None:
        run()
        for parameter, expected in zip(parameters, workload.gradients(np.float16), strict=True):
            require_close(parameter.grad.float().cpu().numpy() / scale, expected, GRADIENT_TOLERANCE)

    return Trial(check, torch.timer(session, run), metadata=version("torch"))


def _layers(session: Session, workload: MlpWorkload) -> list[list[Any]]:
    layers = zip(*workload.parameters, strict=True)
    return [[torch.tensor(session, array, "f16") for array in layer] for layer in layers]

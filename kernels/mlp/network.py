"""What a network is, apart from its parameters: widths, activations and loss."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.launch import LibrarySource, open_library
from vkiln.kernels.tensors import check_size
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError, UnsupportedError, suggest
from vkiln.runtime.library import Library, Shader

Matrices = list[NDArray[np.float32]]
Biases = list[NDArray[np.float32] | None]  # None for a layer without bias

# The codes of mlp_activations.h and mlp_losses.h.
ACTIVATIONS = {
    "identity": 0,
    "relu": 1,
    "leaky_relu": 2,
    "sigmoid": 3,
    "tanh": 4,
    "gelu": 5,
    "swish": 6,
    "relu6": 8,
}
LOSSES = {"mse": 0, "bce": 1, "cross_entropy": 2, "l1": 5, "relative_l2": 6}
_OWN_ACTIVATION, _OWN_LOSS = 7, 3
GIVEN_GRADIENT = 4  # a loss code: the target already is dLoss/dOutput
# These were not always built in, so a user's own function may have such a name. It is then the one meant.
_NEWER = {"relu6", "l1", "relative_l2"}

_ALIASES = {
    "linear": "identity",
    "logistic": "sigmoid",
    "gelu_erf": "gelu",
    "silu": "swish",
    "binary_cross_entropy": "bce",
    "softmax_cross_entropy": "cross_entropy",
}


class KernelFinder:
    """Finds kernels in the caller's library, and then in the built-in one."""

    def __init__(self, library: LibrarySource) -> None:
        self.library = open_library(library)

    def library_with(self, name: str) -> Library:
        return self.library if name in self.library else self._built_in

    @cached_property
    def _built_in(self) -> Library:
        return open_library(None)

    def custom_names(self, axis: str) -> list[str]:
        """The user's activations or losses: the values of that axis in any of the MLP's kernels."""
        kernels = [name for name in self.library.kernels if name.startswith("mlp_")]
        return sorted({str(value) for name in kernels for value in self.library.axes(name).get(axis, [])})

    def axes(self, name: str) -> dict[str, Any]:
        return self.library_with(name).axes(name)

    def runnable(self, dev: Device, name: str, **axes: object) -> Shader:
        """One variant of a kernel, or UnsupportedError if the device lacks a feature that it needs."""
        shader = self.get(name, **axes)
        if lacking := dev.missing(shader):
            raise UnsupportedError(f"{shader.label} needs {', '.join(lacking)}, which {dev.info.name} lacks.")
        return shader

    def get(self, name: str, **axes: object) -> Shader:
        """One variant of a kernel. An axis given as None is left at its default, and need not exist."""
        wanted = {axis: value for axis, value in axes.items() if value is not None}
        for axis, value in wanted.items():
            if value not in self.axes(name).get(axis, []):
                raise UnsupportedError(f"{self.library.path} has no kernel {name} with {axis} = {value}.")
        return self.library_with(name).get(name, **wanted)


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    loss: str
    custom_activation: str | None = None
    custom_loss: str | None = None

    @classmethod
    def checked(cls, sizes: object, activations: object, loss: object, kernels: KernelFinder) -> Self:
        """Check MLP's arguments, and resolve defaults and aliases."""
        widths = tuple(sizes) if isinstance(sizes, Iterable) else ()
        if len(widths) < 2 or not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
            raise ArgumentError(
                f"sizes must be two or more whole numbers above 0, such as [64, 128, 10], not {sizes!r}."
            )
        widths, layers = tuple(map(int, widths)), len(widths) - 1
        for inputs, outputs in pairwise(widths):
            check_size((outputs, inputs + 1), "A layer")
        if activations is None:
            activations = ["relu"] * (layers - 1) + ["identity"]
        if isinstance(activations, str) or not isinstance(activations, Iterable):
            raise ArgumentError(
                f"activations must be a list with a name for each layer, not {activations!r}."
            )
        own_activations, own_losses = kernels.custom_names("activation"), kernels.custom_names("loss")
        names = tuple(_known(name, ACTIVATIONS, own_activations, "activation") for name in activations)
        if len(names) != layers:
            raise ArgumentError(
                f"sizes {list(widths)} need {layers} activations, one a layer, but {len(names)} are given."
            )
        if len(own := sorted(set(names) & set(own_activations))) > 1:
            raise ArgumentError(f"A network takes one activation of your own, not {' and '.join(own)}.")
        loss = _known(loss, LOSSES, own_losses, "loss")
        if loss == "bce" and names[-1] not in ("sigmoid", "identity"):
            raise ArgumentError(
                f"bce needs a last activation of sigmoid, or identity for logits, not {names[-1]}."
            )
        return cls(widths, names, loss, own[0] if own else None, loss if loss in own_losses else None)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's (outputs, inputs)."""
        return [(outputs, inputs) for inputs, outputs in pairwise(self.sizes)]

    @property
    def needs_newer_activation(self) -> bool:
        return any(code > _OWN_ACTIVATION for code in self.activation_codes())

    @property
    def needs_newer_loss(self) -> bool:
        return self.loss_code > GIVEN_GRADIENT

    @property
    def loss_code(self) -> int:
        return _OWN_LOSS if self.custom_loss else LOSSES[self.loss]

    def activation_codes(self, loss_code: int | None = None) -> list[int]:
        """Each layer's activation, as the shaders number them.

        Training with bce drops a final sigmoid and works on the logits. The gradient then survives where the
        sigmoid would round to 0 or 1.
        """
        names = [*self.activations[:-1], "identity"] if loss_code == LOSSES["bce"] else self.activations
        return [_OWN_ACTIVATION if name == self.custom_activation else ACTIVATIONS[name] for name in names]

    def name(self, dtype: str) -> str:
        """The start of `problem_name`, which does not depend on the call."""
        return f"mlp:{'-'.join(map(str, self.sizes))}:{'-'.join(self.activations)}:{dtype}:"

    def problem_name(self, dtype: str, batch: int, training: bool) -> str:
        """The name under which a winner is stored. `vkiln tune` reads it as this problem."""
        return self.name(dtype) + f"mb{batch}" + f":{self.loss}" * training

    def mean_factor(self, batch: int) -> float:
        """The factor that turns the sum of the loss's terms into PyTorch's mean."""
        return 1 / (batch if self.loss == "cross_entropy" else batch * self.sizes[-1])

    def initial(self, seed: int, bias: bool) -> tuple[Matrices, Biases]:
        """Uniform weights that keep the variance from layer to layer (He initialisation), and zero biases."""
        if not isinstance(seed, Integral) or seed < 0:
            raise ArgumentError(f"seed must be a whole number from 0, not {seed!r}.")
        rng, weights = np.random.default_rng(seed), []
        for shape, name in zip(self.shapes, self.activations, strict=True):
            rectifies = (
                name in ("relu", "leaky_relu", "gelu", "swish", "relu6") and name != self.custom_activation
            )
            limit = ((6 if rectifies else 3) / shape[1]) ** 0.5
            weights.append(rng.uniform(-limit, limit, shape).astype(np.float32))
        return weights, [np.zeros(outputs, np.float32) if bias else None for outputs in self.sizes[1:]]


def _known(name: object, built_in: Iterable[str], own: list[str], what: str) -> str:
    choices = [*built_in, *own]
    folded = re.sub("[ -]", "_", str(name).lower()).removeprefix("eltwise_")
    found = name if isinstance(name, str) and name in choices else _ALIASES.get(folded, folded)
    if found not in choices:
        raise ArgumentError(f"Unknown {what} {name!r}.{suggest(folded, choices)}")
    if choices.count(found) > 1 and found not in _NEWER:
        raise ArgumentError(f"Your {what} {found!r} has the name of a built-in one. Give it another.")
    return found

"""The optimisers' settings, under PyTorch's names and with its defaults. mlp_optimizers.h has the steps."""

from dataclasses import dataclass
from enum import IntEnum
from numbers import Real
from typing import NamedTuple

import numpy as np

from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.parsing import one_of

_LARGEST = float(np.finfo(np.float32).max)


class Rule(IntEnum):
    """What an update kernel does. mlp_optimizers.h defines each."""

    REPORT = 0
    ASSIGN = 1
    SGD = 2
    MOMENTUM = 3
    NESTEROV = 4
    ADAM = 5
    ADAMW = 6

    @property
    def moments(self) -> int:
        """How many running averages it keeps for each parameter."""
        return (self >= Rule.MOMENTUM) + (self >= Rule.ADAM)


class Coefficients(NamedTuple):
    """The floats of Optimizer in mlp_optimizers.h."""

    weight_decay: float
    momentum: float
    gain: float
    square_gain: float = 0
    eps: float = 0


@dataclass(frozen=True)
class SGD:
    """Gradient descent for an MLP, as `torch.optim.SGD`.

    Args:
        lr: The learning rate of the calls that give none.
        momentum: The share of the last step's direction that the next keeps.
        dampening: The share of the gradient that the momentum leaves out.
        weight_decay: Adds this multiple of each parameter to its gradient.
        nesterov: Looks ahead along the momentum.
    """

    lr: float = 1e-3
    momentum: float = 0
    dampening: float = 0
    weight_decay: float = 0
    nesterov: bool = False

    def __post_init__(self) -> None:
        _make_floats(self, "lr", "momentum", "dampening", "weight_decay")
        object.__setattr__(self, "nesterov", bool(self.nesterov))
        if self.nesterov and (self.dampening or not self.momentum):
            raise ArgumentError("nesterov needs a momentum above 0, and no dampening.")

    @property
    def rule(self) -> Rule:
        """The step that the kernels take."""
        return Rule.NESTEROV if self.nesterov else Rule.MOMENTUM if self.momentum else Rule.SGD

    @property
    def coefficients(self) -> Coefficients:
        """The settings, as the kernels take them."""
        return Coefficients(self.weight_decay, self.momentum, 1 - self.dampening)


@dataclass(frozen=True)
class Adam:
    """Adam for an MLP, as `torch.optim.Adam`.

    Args:
        lr: The learning rate of the calls that give none.
        betas: The shares that the averages of the gradient and of its square keep at each step.
        eps: Is added to the step's divisor.
        weight_decay: Adds this multiple of each parameter to its gradient.
    """

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0

    def __post_init__(self) -> None:
        _make_floats(self, "lr", "eps", "weight_decay")
        betas = tuple(self.betas) if np.iterable(self.betas) else ()
        if len(betas) != 2 or not all(isinstance(beta, Real) and 0 <= float(beta) < 1 for beta in betas):
            raise ArgumentError(f"betas must be two numbers from 0 to below 1, not {self.betas!r}.")
        object.__setattr__(self, "betas", tuple(map(float, betas)))

    @property
    def rule(self) -> Rule:
        """The step that the kernels take."""
        return Rule.ADAMW if isinstance(self, AdamW) else Rule.ADAM

    @property
    def coefficients(self) -> Coefficients:
        """The settings, as the kernels take them."""
        beta1, beta2 = self.betas
        return Coefficients(self.weight_decay, beta1, 1 - beta1, 1 - beta2, self.eps)


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with decoupled weight decay, as `torch.optim.AdamW`.

    `lr`, `betas` and `eps` are Adam's. Each step shrinks the parameters by the share `lr * weight_decay`.
    """

    weight_decay: float = 1e-2


Optimizer = SGD | Adam
OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam, "adamw": AdamW}


def checked_optimizer(optimizer: object) -> Optimizer:
    """The optimiser itself, or the one of that name with its defaults."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    if not isinstance(optimizer, str):
        raise ArgumentError(
            f"optimizer must be a name, or such as vkiln.Adam(lr=0.01), not a {type(optimizer).__name__}."
        )
    return OPTIMIZERS[one_of(optimizer.lower(), tuple(OPTIMIZERS), "optimizer")]()


def _make_floats(optimizer: Optimizer, *settings: str) -> None:
    for name in settings:
        value = getattr(optimizer, name)
        if not isinstance(value, Real) or not 0 <= float(value) <= _LARGEST:
            raise ArgumentError(f"{name} must be a finite number from 0, not {value!r}.")
        object.__setattr__(optimizer, name, float(value))

"""Weights and the optimiser's state as safetensors. One entry of its metadata describes them."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from vkiln.kernels.mlp.network import Biases, Matrices, Network
from vkiln.kernels.mlp.optimizers import OPTIMIZERS, SGD, Optimizer
from vkiln.runtime.errors import ArgumentError, Error
from vkiln.runtime.files import write_atomically

VERSION = 2
KEY = "vkiln.mlp"
_MOMENTS = ("optimizer.first_moment.", "optimizer.second_moment.")  # each goes before its parameter's name


class WeightsError(Error):
    """A file of weights cannot be read, written or used."""


class Saved(NamedTuple):
    weights: Matrices
    biases: Biases
    network: Network | None  # None for a file that vkiln did not write
    optimizer: Optimizer = SGD()
    steps: int = 0
    moments: Sequence[tuple[Matrices, Matrices]] = ()  # each of the weights and of the biases


def save(path: Path, saved: Saved) -> None:
    tensors = _named("", saved.weights, saved.biases)
    for prefix, moment in zip(_MOMENTS, saved.moments, strict=False):
        tensors |= _named(prefix, *moment)
    metadata = {"version": VERSION, **_description(saved), "sha256": _checksum(saved, VERSION)}
    try:
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                if KEY.encode() not in file.read(64):
                    raise WeightsError(
                        f"{path} exists, and vkiln did not save it. Remove it, or use another name."
                    )
        write_atomically(path, safetensors.numpy.save(tensors, {KEY: json.dumps(metadata)}))
    except OSError as error:
        raise WeightsError(f"Cannot write {path}: {error.strerror}.") from None


def load(path: Path) -> Saved:
    """Read vkiln's own file, or the state of a PyTorch stack of Linear layers."""
    if not path.is_file():
        raise WeightsError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(KEY)
            metadata = None if text is None else json.loads(text)
            if metadata is not None and metadata["version"] not in (1, VERSION):
                raise WeightsError(
                    f"{path} has version {metadata['version']!r} of the weights format, "
                    f"but this vkiln reads up to version {VERSION}. Upgrade vkiln."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata is None:
            return Saved(*_layers(path, tensors), None)
        saved = _own_file(path, tensors, metadata)
        if metadata["sha256"] != _checksum(saved, metadata["version"]):
            raise WeightsError(f"{path} is damaged: its checksum does not match.")
        return saved
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error}.") from None
    except (
        safetensors.SafetensorError,
        ArgumentError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
    ) as error:
        raise WeightsError(f"{path} is damaged, or is not a safetensors file: {error}.") from None


def _own_file(path: Path, tensors: dict[str, Any], metadata: dict[str, Any]) -> Saved:
    network = Network(tuple(metadata["sizes"]), tuple(metadata["activations"]), metadata["loss"])
    if metadata["version"] == 1:
        return Saved(*_layers(path, tensors), network)
    settings, steps = dict(metadata["optimizer"]), metadata["steps"]
    optimizer = OPTIMIZERS[settings.pop("name")](**settings)
    if not isinstance(steps, int) or not 0 <= steps < 2**32:
        raise ValueError(f"it counts {steps!r} steps")

    def take(prefix: str, kind: str) -> Matrices:
        return [tensors.pop(f"{prefix}layers.{i}.{kind}") for i in range(len(network.shapes))]

    moments = [
        (take(prefix, "weight"), take(prefix, "bias")) for prefix in _MOMENTS[: optimizer.rule.moments]
    ]
    return Saved(*_layers(path, tensors), network, optimizer, steps, moments)


def _named(prefix: str, weights: Matrices, biases: Matrices | Biases) -> dict[str, Any]:
    tensors = {f"{prefix}layers.{i}.weight": weight for i, weight in enumerate(weights)}
    return tensors | {f"{prefix}layers.{i}.bias": bias for i, bias in enumerate(biases) if bias is not None}


def _layers(path: Path, tensors: dict[str, Any]) -> tuple[Matrices, Biases]:
    """Pair each NAME.weight with its NAME.bias, if it has one, in the order of the numbers in the names."""
    stems = [name.removesuffix("weight") for name in tensors if name.endswith("weight")]
    stems.sort(key=lambda stem: [int(number) for number in re.findall(r"\d+", stem)])
    if odd := sorted(tensors.keys() - {stem + kind for stem in stems for kind in ("weight", "bias")}):
        raise WeightsError(f"{path} has {odd[0]!r}, which is neither a layer's weight nor the bias of one.")
    if len({re.sub(r"\d+", "", stem) for stem in stems}) != 1:
        raise WeightsError(
            f"The layers in {path} have no clear order. Give them names that differ only by a number."
        )
    for name, tensor in tensors.items():
        if tensor.dtype.kind in "biuc":
            raise WeightsError(f"{name} in {path} is {tensor.dtype}, not a floating-point type.")
    floats = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return [floats[stem + "weight"] for stem in stems], [floats.get(stem + "bias") for stem in stems]


def _description(saved: Saved) -> dict[str, Any]:
    name = next(name for name, kind in reversed(OPTIMIZERS.items()) if isinstance(saved.optimizer, kind))
    network = {field: getattr(saved.network, field) for field in ("sizes", "activations", "loss")}
    return network | {"optimizer": {"name": name, **asdict(saved.optimizer)}, "steps": saved.steps}


def _checksum(saved: Saved, version: int) -> str:
    described = list(_description(saved).values())
    digest = hashlib.sha256(json.dumps(described[:3] if version == 1 else described).encode())
    for array in [*saved.weights, *saved.biases, *(each for w, b in saved.moments for each in [*w, *b])]:
        if version > 1:
            digest.update(b"none" if array is None else f"{array.dtype}{array.shape}".encode())
        if array is not None:
            digest.update(array.tobytes())
    return digest.hexdigest()

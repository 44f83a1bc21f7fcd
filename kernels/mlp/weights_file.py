"""Weights as safetensors. One entry of its metadata holds the version, the network and a checksum."""

import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from vkiln.kernels.mlp.network import Matrices, Network
from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically

VERSION = 1
KEY = "vkiln.mlp"


class WeightsError(Error):
    """A file of weights cannot be read, written or used."""


class Saved(NamedTuple):
    weights: Matrices
    biases: Matrices
    network: Network | None  # None for a file that vkiln did not write


def save(path: Path, network: Network, weights: Matrices, biases: Matrices) -> None:
    tensors = {f"layers.{i}.weight": weight for i, weight in enumerate(weights)}
    tensors |= {f"layers.{i}.bias": bias for i, bias in enumerate(biases)}
    metadata = {"version": VERSION, **asdict(network), "sha256": _checksum(network, weights, biases)}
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
            if metadata is not None and metadata["version"] != VERSION:
                raise WeightsError(
                    f"{path} has version {metadata['version']!r} of the weights format, "
                    f"but this vkiln reads version {VERSION}. Upgrade vkiln."
                )
            weights, biases = _layers(path, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        if metadata is None:
            return Saved(weights, biases, None)
        network = Network(tuple(metadata["sizes"]), tuple(metadata["activations"]), metadata["loss"])
        if metadata["sha256"] != _checksum(network, weights, biases):
            raise WeightsError(f"{path} is damaged: its checksum does not match.")
        return Saved(weights, biases, network)
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error}.") from None
    except (
        safetensors.SafetensorError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
    ) as error:
        raise WeightsError(f"{path} is damaged, or is not a safetensors file: {error}.") from None


def _layers(path: Path, tensors: dict[str, Any]) -> tuple[Matrices, Matrices]:
    """Pair each NAME.weight with its NAME.bias, in the order of the numbers in the names."""
    stems = [name.removesuffix("weight") for name in tensors if name.endswith("weight")]
    stems.sort(key=lambda stem: [int(number) for number in re.findall(r"\d+", stem)])
    if odd := sorted(tensors.keys() ^ {stem + kind for stem in stems for kind in ("weight", "bias")}):
        raise WeightsError(
            f"{path} must have a weight and a bias for each layer, but {odd[0]!r} is missing or extra."
        )
    if len({re.sub(r"\d+", "", stem) for stem in stems}) != 1:
        raise WeightsError(
            f"The layers in {path} have no clear order. Give them names that differ only by a number."
        )
    for name, tensor in tensors.items():
        if tensor.dtype.kind in "biuc":
            raise WeightsError(f"{name} in {path} is {tensor.dtype}, not a floating-point type.")
    weights, biases = (
        [tensors[stem + kind].astype(np.float32) for stem in stems] for kind in ("weight", "bias")
    )
    return weights, biases


def _checksum(network: Network, weights: Matrices, biases: Matrices) -> str:
    digest = hashlib.sha256(json.dumps([network.sizes, network.activations, network.loss]).encode())
    for array in [*weights, *biases]:
        digest.update(array.tobytes())
    return digest.hexdigest()

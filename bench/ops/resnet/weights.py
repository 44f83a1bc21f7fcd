"""ResNet-18's tensors, under the names that timm and torchvision give them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from numpy.typing import NDArray

from vkiln.runtime.errors import Error

MODEL = "timm/resnet18.a1_in1k"
CLASSES = 1000
EPSILON = 1e-5  # batch norm's
NORM_PARTS = "weight", "bias", "running_mean", "running_var"

Weights = Mapping[str, NDArray[np.float32]]


class WeightsError(Error):
    """The weights cannot be fetched or read, or are not those of a ResNet-18."""


class ResidualBlock(NamedTuple):
    """Two 3×3 convolutions. With a stride of 2, the shortcut around them is a 1×1 convolution."""

    name: str
    inputs: int
    outputs: int
    stride: int


BLOCKS = [
    ResidualBlock("layer1.0", 64, 64, 1),
    ResidualBlock("layer1.1", 64, 64, 1),
    ResidualBlock("layer2.0", 64, 128, 2),
    ResidualBlock("layer2.1", 128, 128, 1),
    ResidualBlock("layer3.0", 128, 256, 2),
    ResidualBlock("layer3.1", 256, 256, 1),
    ResidualBlock("layer4.0", 256, 512, 2),
    ResidualBlock("layer4.1", 512, 512, 1),
]


def load(path: Path | str | None = None) -> Weights:
    """Read a safetensors file, by default the public model's."""
    path = download(MODEL, "model.safetensors") if path is None else Path(path)
    if not path.is_file():
        raise WeightsError(f"There is no file {path}. Name a .safetensors file of ResNet-18's weights.")
    shapes = dict(tensor_shapes())
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = {name for name in file.keys() if not name.endswith(".num_batches_tracked")}  # noqa: SIM118
            # A ResNet-34 has every tensor of a ResNet-18, so extra tensors are refused too.
            for fault, odd in ("lacks", shapes.keys() - names), ("also has", names - shapes.keys()):
                if odd:
                    more = f" and {len(odd) - 1} more" if len(odd) > 1 else ""
                    raise WeightsError(f"{path} is not a ResNet-18: it {fault} the tensor {min(odd)}{more}.")
            return {name: _tensor(file, path, name, shape) for name, shape in shapes.items()}
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error}.") from error
    except safetensors.SafetensorError as error:
        raise WeightsError(f"{path} is damaged, or is not a safetensors file: {error}.") from error


def download(model: str, name: str) -> Path:
    """One file of a model on Hugging Face, from the client's own cache if it is there."""
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, name))
    except Exception as error:  # the client passes on whatever its HTTP library raises
        raise WeightsError(
            f"Cannot fetch {name} of {model} from Hugging Face: {error}\n"
            "`--weights FILE` reads the weights from a local file."
        ) from error


def tensor_shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    def normed(conv: str, norm: str, *shape: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        yield f"{conv}.weight", shape
        yield from ((f"{norm}.{part}", shape[:1]) for part in NORM_PARTS)

    yield from normed("conv1", "bn1", 64, 3, 7, 7)
    for name, inputs, outputs, stride in BLOCKS:
        yield from normed(f"{name}.conv1", f"{name}.bn1", outputs, inputs, 3, 3)
        yield from normed(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3, 3)
        if stride > 1:
            yield from normed(f"{name}.downsample.0", f"{name}.downsample.1", outputs, inputs, 1, 1)
    yield "fc.weight", (CLASSES, BLOCKS[-1].outputs)
    yield "fc.bias", (CLASSES,)


def _tensor(file: Any, path: Path, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    stored = file.get_slice(name)
    if (dtype := stored.get_dtype()) not in ("F32", "F16"):
        raise WeightsError(f"{path}: {name} has the type {dtype}, not F32 or F16.")
    if (found := tuple(stored.get_shape())) != shape:
        raise WeightsError(f"{path} is not a ResNet-18: {name} has the shape {found}, not {shape}.")
    values = np.asarray(file.get_tensor(name), np.float32)
    if not np.isfinite(values).all():
        raise WeightsError(f"{path} is damaged: {name} holds NaN or infinity.")
    if name.endswith(".running_var") and values.min() < 0:
        raise WeightsError(f"{path} is damaged: {name} holds a negative variance.")
    return values

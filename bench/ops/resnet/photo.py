"""Photographs as the network's input."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from vkiln.runtime.errors import ArgumentError

# "Chelsea the cat" by Stefan van der Walt, CC0: scikit-image's copy, saved as JPEG.
CAT = Path(__file__).with_name("chelsea.jpg")
CAT_CLASSES = range(281, 286)  # ImageNet's house cats

# How the public model was trained and scored.
SIZE = 224
CENTRE_SHARE = 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def crops(path: Path | str = CAT, count: int = 1, size: int = SIZE) -> NDArray[np.float16]:
    """Normalised NHWC squares: the picture's centre, then seeded others of any scale and place."""
    try:
        with Image.open(path) as file:
            if file.mode.startswith(("I", "F")):  # Pillow would clip these to white
                raise ArgumentError(f"{path} has over 8 bits of grey a pixel. Save it with 8.")
            picture = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise ArgumentError(f"Cannot read the picture {path}: {error}.") from error
    others = np.random.default_rng(0).uniform((0.4, 0, 0), 1, (count - 1, 3))
    squares = []
    for share, across, down in [(CENTRE_SHARE, 0.5, 0.5), *others]:
        side = share * min(picture.size)
        left, top = across * (picture.width - side), down * (picture.height - side)
        box = left, top, left + side, top + side
        squares.append(np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC, box)))
    return np.asarray((np.stack(squares) / 255 - MEAN) / DEVIATION, np.float16)

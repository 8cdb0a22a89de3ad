"""Reading PNG and JPEG."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import JpegImagePlugin, PngImagePlugin

from .stored import Stored


def read_picture(path: Path) -> Stored:
    # Pillow's plugins are named, since `Image.open` refuses a large scan as a decompression bomb.
    if path.suffix.lower() != ".png":
        with JpegImagePlugin.JpegImageFile(path) as photo:
            data = np.asarray(photo.convert("L" if photo.mode == "L" else "RGB"))
        return Stored(data, "YXS"[: data.ndim])
    data = imagecodecs.png_decode(path.read_bytes())  # Pillow would cut 16-bit colours to 8
    with PngImagePlugin.PngImageFile(path) as picture:
        numbers = np.asarray(picture) if picture.mode == "P" else None
    grey_palette = numbers is not None and (data[..., :3] == data[..., :1]).all()
    if grey_palette or data.shape[2:] == (2,):  # or grey with transparency
        data = data[..., 0]
    return Stored(data, "YXS"[: data.ndim], numbers=numbers)

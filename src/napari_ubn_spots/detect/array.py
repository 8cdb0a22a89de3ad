"""`detect_spots`: from an array to a result, in memory if there is room."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..compute.progress import Progress
from ..image.layout import read_layout
from ..image.lazy import is_lazy, load
from ..image.memory import needs_chunks
from ..result import SpotResult
from ..settings import Settings
from .frame import calibrate, frame_reader
from .frames import fit_frames
from .held import calibrate_channel

_FRAMES_TO_LEARN_FROM = 16
_DEFAULTS = Settings()


def detect_spots(
    image: Any,
    settings: Settings | None = None,
    *,
    mask: Any = None,
    progress: Progress | None = None,
    output: str | Path | None = None,
    chunks: int | tuple[int, ...] | None = None,
    memory: int | None = None,
    **changes: Any,
) -> SpotResult:
    """Find the spots of an image, with the posterior of its noise-free signal.

    Parameters
    ----------
    image
        Any real-valued array. It is never changed. Each frame and channel is fitted alone.
    settings, **changes
        A `Settings`, and any of its fields by name, such as `kind="puncta"` or `axes="TYX"`.
    mask
        True where the image is to be used. It has the image's shape, or that of its spatial axes.
    progress
        Receives the progress, and can cancel the fit.
    output, chunks, memory
        An image too large for `memory` bytes, or for what is free, is fitted in chunks on dask, and the
        result's images are dask arrays. So is any image if `output` names an OME-Zarr folder to keep the
        result in, or `chunks` gives their size in pixels: once, or for each spatial axis.

    Returns
    -------
    SpotResult
        The posterior, the spots' mask and their table.

    Examples
    --------
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> detect_spots(image).table[["y", "x", "size"]].round(1).to_numpy().tolist()
    [[14.5, 14.5, 100.0]]
    """
    settings, progress = (settings or _DEFAULTS).replace(**changes), progress or Progress()
    layout = read_layout(np.shape(image), settings)
    image = image if is_lazy(image) else load(image)
    if output is not None or chunks is not None or needs_chunks(image, layout, memory):
        from .chunks.fit import detect_in_chunks

        return detect_in_chunks(
            image, layout, settings, progress, mask=mask, output=output, chunks=chunks, memory=memory
        )
    image, mask = load(image), None if mask is None else load(mask)
    pixels = cache(frame_reader(image, layout, mask))  # the same frames, with what the calibration left
    calibrations = calibrate(pixels, layout, settings, progress.part(0, 0.1))
    result = fit_frames(pixels, calibrations, layout, settings, progress.part(0.1, 1))
    return result.replace(image=image, mask=mask)


def learn_settings(
    images: Sequence[Any], settings: Settings | None = None, progress: Progress | None = None
) -> Settings:
    """Learn once from a sample of several images, so that all of them can be treated alike.

    Parameters
    ----------
    images
        Arrays with the same axes and channels, of any size. Only patches of a lazy one are read.
    settings
        What to find. Its `axes` and `spacing` describe every image.

    Returns
    -------
    Settings
        `settings`, with the calibration of each channel `held`.

    Examples
    --------
    >>> images = np.random.default_rng(0).normal(100, 5, size=(3, 64, 64))
    >>> round(learn_settings(list(images)).held[0].noise.sd)
    5
    """
    settings, progress = settings or _DEFAULTS, progress or Progress()
    if not len(images):
        raise ValueError("there is no image to learn from")
    layouts = [read_layout(np.shape(image), settings) for image in images]
    if len({(layout.length("C"), layout.length("Z") > 1) for layout in layouts}) > 1:
        raise ValueError("the images must have the same channels, and be all planes or all stacks")
    frames = [
        (index.c, layout.frame_shape, partial(frame_reader(image, layout), index))
        for image, layout in zip(images, layouts, strict=True)
        for index in layout.frames
    ]
    held, channels = {}, sorted({channel for channel, *_ in frames})
    for done, channel in enumerate(channels):
        own = [frame[1:] for frame in frames if frame[0] == channel]
        own = [own[at] for at in np.unique(np.linspace(0, len(own) - 1, _FRAMES_TO_LEARN_FROM).astype(int))]
        common = np.min([shape for shape, _ in own], axis=0)
        sample = [read().middle(common) for _, read in own]
        part = progress.part(done / len(channels), (done + 1) / len(channels))
        learned = calibrate_channel(sample, channel, layouts[0], settings, part)
        held[channel] = sorted(learned, key=lambda one: one.noise.sd)[len(learned) // 2]
    return settings.replace(held=held)

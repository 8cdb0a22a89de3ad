"""Memory and speed of `ubn-spots detect` on images that it fits in chunks, and on many small files.

    python benchmarks/large.py [image] [volume] [files] [--kind puncta] [--shrink 2]

Each run is a process of its own, timed from start to exit, on two cores unless it says otherwise. It is
compared with `detect_spots` on a crop in memory, on the same two cores and after a warm-up. The full
size needs about 10 GB in the temporary folder, which TMPDIR can move.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import scenes
import tifffile
import zarr
from report import row, run_sections

MEMORY = "1.5GB"  # for the fits; the process itself takes the rest


def make_scene(shape, kind, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "regions":
        return scenes.camera(shape, rng).image
    return scenes.puncta(shape, 8, (1.4,) * len(shape), rng).image


def write_scene(path, shape, period, kind):
    scene = make_scene(period, kind)
    # Mirrored copies, so that the light has no steps where they meet.
    scene = np.pad(scene, [(0, max(n - p, 0)) for n, p in zip(shape, period, strict=True)], "symmetric")
    chunks = (1024, 1024) if len(shape) == 2 else (64, 128, 128)
    zarr.create_array(
        path, data=scene[tuple(map(slice, shape))], chunks=chunks, dimension_names=list("zyx"[-len(shape) :])
    )


IN_MEMORY = """
import time, zarr
from napari_ubn_spots import detect_spots
image, seconds = zarr.open_array({path!r})[tuple(map(slice, {crop}))], []
for _ in range(2):
    start = time.perf_counter()
    detect_spots(image, kind={kind!r})
    seconds.append(time.perf_counter() - start)
print(image.size / min(seconds))
"""


def run(arguments, cores):
    """The seconds, the peak resident bytes and the output of a Python process on `cores` cores."""
    environment = os.environ | {"NUMBA_NUM_THREADS": str(cores)}
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, *arguments], env=environment, stdout=subprocess.PIPE, text=True
    ) as child:
        if hasattr(child, "cpu_affinity"):  # or compression would use other cores
            child.cpu_affinity(child.cpu_affinity()[:cores])
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        if child.returncode:
            sys.exit(f"{arguments} failed")
        return time.perf_counter() - start, peak, child.stdout.read()


def detect(source, out, kind, cores):
    command = ["-c", "from napari_ubn_spots.cli import main; exit(main())", "detect", str(source), "-q"]
    shutil.rmtree(out, ignore_errors=True)
    return run([*command, "-o", str(out), "--kind", kind, "--memory", MEMORY], cores)


def files(options):
    count = 500 // options.shrink**2
    for kind in options.kind:
        with tempfile.TemporaryDirectory() as folder:
            images, out = Path(folder, "images"), Path(folder, "out")
            images.mkdir()
            for seed in range(count):
                tifffile.imwrite(images / f"{seed}.tif", make_scene((256, 256), kind, seed))
            detect(images / "0.tif", out, kind, 2)  # which compiles
            alone, both = (detect(images, out, kind, cores)[0] for cores in (1, 2))
        figure = f"{alone / both:.2f} times ({both:.1f} s against {alone:.1f} s)"
        work = f"{count} files of 256 x 256, {kind}, two cores against one"
        row(work, figure, "1.7 times", alone / both >= 1.7)


def in_chunks(options, shape, crop, period):
    """`period` is the shape of the scene that is repeated."""
    shape = (*shape[:-2], *(n // options.shrink for n in shape[-2:]))
    for kind in options.kind:
        with tempfile.TemporaryDirectory() as folder:
            source, out, pixels = f"{folder}/image.zarr", Path(folder, "out"), math.prod(shape)
            write_scene(source, shape, period, kind)
            whole = float(run(["-c", IN_MEMORY.format(path=source, crop=crop, kind=kind)], 2)[2])
            seconds, peak, _ = detect(source, out, kind, 2)
            disk = sum(path.stat().st_size for path in out.rglob("*")) / pixels
        share = pixels / seconds / whole
        figure = (
            f"{share:.0%} of the speed in memory ({seconds:.0f} s, {pixels / seconds / 1e6:.1f} million "
            f"pixels a second), {peak / 1e9:.2f} GB, and {disk:.0f} bytes of disk a pixel"
        )
        row(f"Chunked {kind} {shape}", figure, "60%, under 2 GB", share >= 0.6 and peak < 2e9)


def image(options):
    in_chunks(options, (16384, 16384), crop=(4096, 4096), period=(1152, 1152))


def volume(options):
    in_chunks(options, (256, 1024, 1024), crop=(256, 256, 256), period=(96, 288, 288))


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (image, volume, files)})

"""Memory and speed of `ubn-spots detect` on images that it fits in chunks, and on many small files.

    python benchmarks/large.py [image] [volume] [files] [--kind puncta] [--shrink 2] [--folder DIR]

Each run is a process of its own, timed from start to exit, on two cores unless it says otherwise. It is
compared with `detect_spots` on a crop in memory, on the same two cores and after a warm-up. The full
size needs about 10 GB of disk.
"""

import argparse
import json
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

CASES = {  # shape, the shape of the crop, and that of the scene which is repeated
    "image": ((16384, 16384), (4096, 4096), (1152, 1152)),
    "volume": ((256, 1024, 1024), (256, 256, 256), (96, 288, 288)),
}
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


def in_memory(path, crop, kind):
    from napari_ubn_spots import detect_spots

    image, seconds = zarr.open_array(path)[tuple(map(slice, crop))], []
    detect_spots(image[tuple(slice(64) for _ in crop)], kind=kind)
    for _ in range(2):
        start = time.perf_counter()
        detect_spots(image, kind=kind)
        seconds.append(time.perf_counter() - start)
    print(image.size / min(seconds))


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


def many_files(folder, kind, count):
    (folder / "images").mkdir()
    for seed in range(count):
        tifffile.imwrite(folder / f"images/{seed}.tif", make_scene((512, 512), kind, seed))
    detect(folder / "images/0.tif", folder / "out", kind, 2)  # which compiles
    one = detect(folder / "images/0.tif", folder / "out", kind, 2)[0]
    alone, both = (detect(folder / "images", folder / "out", kind, cores)[0] for cores in (1, 2))
    print(f"files of 512 x 512, {kind}: one takes {one:.1f} s")
    print(f"  {count} take {both:.1f} s on two workers and {alone:.1f} s on one")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "files"], help="image, volume or files")
    parser.add_argument("--kind", choices=["regions", "puncta"], default="regions")
    parser.add_argument("--shrink", type=int, default=1, help="divide y and x by this")
    parser.add_argument("--folder", type=Path, help="where to write; by default the temporary folder")
    parser.add_argument("--no-scaling", action="store_true", help="skip the run on one worker")
    parser.add_argument("--in-memory", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_memory:
        return in_memory(*json.loads(options.in_memory))
    for name in options.cases:
        if name == "files":
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                many_files(Path(folder), options.kind, 200 // options.shrink**2)
            continue
        shape, crop, period = CASES[name]
        shape = (*shape[:-2], *(n // options.shrink for n in shape[-2:]))
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            source, out, pixels = f"{folder}/{name}.zarr", Path(folder, "out"), math.prod(shape)
            write_scene(source, shape, period, options.kind)
            whole = float(run([__file__, "--in-memory", json.dumps([source, crop, options.kind])], 2)[2])
            print(f"{name} {shape}, {options.kind}: {whole / 1e6:.2f} Mpx/s in memory")
            seconds, peak, said = detect(source, out, options.kind, 2)
            disk = sum(path.stat().st_size for path in out.rglob("*"))
            print(
                f"  two workers: {seconds:.1f} s, {pixels / seconds / 1e6:.2f} Mpx/s, {said.split(' in ')[0]}"
            )
            print(f"  share of the speed in memory: {pixels / seconds / whole:.0%} (target: 60%)")
            print(f"  peak memory: {peak / 1e9:.2f} GB (target: 2); disk: {disk / pixels:.1f} bytes a pixel")
            print(f"  a terabyte of 16-bit pixels: {5e11 / pixels * seconds * 2 / 3600:.0f} core-hours")
            if not options.no_scaling:
                alone = detect(source, out, options.kind, 1)[0]
                print(
                    f"  one worker: {alone:.1f} s; two are {alone / seconds:.2f} times as fast (target: 1.7)"
                )


if __name__ == "__main__":
    main()

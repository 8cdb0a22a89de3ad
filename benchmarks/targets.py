"""Every target of speed and memory, in one table.

    uv run --group peers python benchmarks/targets.py [SECTION ...] [--data DIR]

It takes about six minutes on two idle cores, and 10 GB in the temporary folder. DIR holds real images:
labelled/puncta/SET/*_img.tif, labelled/regions/SET/*_img.tif, and any other TIFFs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import large
import speed
from report import run_sections


def in_a_window(section, options, **environment):
    """In a process of its own, so that napari does not weigh on the other sections."""
    no_screen = sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] * no_screen
    script = [sys.executable, Path(__file__).with_name("interface.py"), section, "--no-header"]
    flags = ["--shrink", str(options.shrink), "--kind", *options.kind]
    subprocess.run([*screen, *script, *flags], env=os.environ | environment, check=True)


def first_run(options):
    with tempfile.TemporaryDirectory() as nothing_compiled:
        in_a_window("opening", options, NUMBA_CACHE_DIR=nothing_compiled)


SECTIONS = {
    "real": speed.real,
    "peers": speed.against_peers,
    "per_pixel": speed.per_pixel,
    "movie": speed.movie,
    "files": large.files,
    "memory": speed.memory,
    "chunks": large.image,
    "review": lambda options: in_a_window("review", options),
    "first_run": first_run,
}

if __name__ == "__main__":
    run_sections(__doc__, SECTIONS)

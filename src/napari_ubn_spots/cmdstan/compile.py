"""Compiling a Stan program once, into a per-user cache."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from ..compute.atomic import replacing
from ..compute.progress import Progress
from .installation import WINDOWS, Installation, find_installation
from .process import exclusive, run_process

PROGRAMS = Path(__file__).parents[1] / "stan"
_SUFFIX = ".exe" if WINDOWS else ""


def executable(name: str, progress: Progress, folder: Path | None = None) -> Path:
    """The compiled form of `<name>.stan`, from `stan/` or `folder`. The first call takes half a minute."""
    installation = find_installation()
    source = ((folder or PROGRAMS) / f"{name}.stan").read_bytes()
    cache = user_cache_path("napari-ubn-spots", appauthor=False) / "stan"
    target = cache / f"{name}-{_key(source, installation)}{_SUFFIX}"
    if not target.exists():
        with exclusive(target, progress, "Waiting for the Stan model to be compiled"):
            if not target.exists():
                progress.step(0.0, "Compiling the Stan model (once, about half a minute)")
                _build(name, source, installation, target, progress)
    return target


def _key(source: bytes, installation: Installation) -> str:
    # The folder counts as well as the version, because the executable loads libraries from it.
    flags = installation.root / "make" / "local"
    parts = [source, str(installation).encode(), flags.read_bytes() if flags.exists() else b""]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def _build(name: str, source: bytes, installation: Installation, target: Path, progress: Progress) -> None:
    # make writes beside the source, which may be read-only or have a space in its path.
    with tempfile.TemporaryDirectory(prefix="ubn-spots-") as folder:
        Path(folder, f"{name}.stan").write_bytes(source)
        built = Path(folder, name + _SUFFIX)
        run_process(
            [*installation.make_command(), built.as_posix()],
            f"{installation} could not compile {name}.stan",
            progress,
            folder=installation.root,
            # A compiler that is killed leaves its temporary files.
            environment=dict.fromkeys(["TMPDIR", "TEMP", "TMP"], folder),
        )
        with replacing(target) as partial:
            shutil.copy(built, partial)

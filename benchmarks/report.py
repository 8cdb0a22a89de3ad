"""The Markdown table that the benchmarks of speed print, and the options that they share."""

import argparse
import os
from pathlib import Path


def row(work, measured, target="", met=None):
    verdict = "" if met is None else "yes" if met else "**no**"
    print(f"| {work} | {measured} | {target} | {verdict} |", flush=True)


def run_sections(description, sections):
    """Print the rows of the sections that the command line names. Each is called with the options."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of: {', '.join(sections)}")
    parser.add_argument("--data", type=Path, metavar="DIR", help="real images; without it, none is timed")
    parser.add_argument("--kind", nargs="+", choices=("regions", "puncta"), default=("regions", "puncta"))
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="a trial on 1 / N² of the work")
    parser.add_argument("--no-header", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {min(unknown)}")
    # An installed package has its bytecode, so the processes that are timed may keep theirs.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if not options.no_header:
        print("| Work | Measured | Target | Met |\n| --- | --- | --- | --- |", flush=True)
    for name in options.sections or sections:
        sections[name](options)

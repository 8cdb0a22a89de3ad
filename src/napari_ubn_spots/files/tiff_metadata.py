"""The pixel size, frame interval and channel names that each program writes into its TIFFs."""

import re
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from xml.etree import ElementTree

import numpy as np
import tifffile

from .stored import Steps, Stored, in_seconds, usual_step

_COARSEST_MICROSCOPE = 20.0  # µm; plain TIFFs with larger pixels carry a screen's or a printer's resolution


def with_metadata(stored: Stored, file: tifffile.TiffFile, page: tifffile.TiffPage, image: int) -> Stored:
    """`stored` with what `file` says of its `image`-th image."""
    if file.is_mmstack:
        stored = _micro_manager(stored, file)
    if file.is_ome:
        return _ome(stored, file, image)
    if file.is_lsm:
        return _lsm(stored, file)
    if file.is_metaseries:
        stored = _metaseries(stored, file)
    elif file.is_stk:
        stored = _metamorph(stored, file)
    elif file.is_imagej and not stored.steps:
        return _imagej(stored, file, page)
    return stored if stored.steps else replace(stored, steps=_resolution(page))


@lru_cache(maxsize=1)
def _ome_pixels(xml: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")


def _ome(stored: Stored, file: tifffile.TiffFile, image: int) -> Stored:
    images = _ome_pixels(file.ome_metadata or "")
    if image >= len(images):
        return stored
    pixels = images[image]
    steps: Steps = {
        axis: (float(size), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if (size := pixels.get(f"PhysicalSize{axis}"))
    }
    planes = pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    stamped = usual_step(sorted(float(plane.attrib["DeltaT"]) for plane in planes))
    # A microscope that cannot keep up takes longer than the interval that was asked for.
    interval = in_seconds(stamped, planes[0].get("DeltaTUnit", "s") if planes else None) or in_seconds(
        pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    )
    return replace(
        stored,
        steps=steps or stored.steps,
        channel_names=tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel")),
        frame_interval=interval or stored.frame_interval,
    )


def _micro_manager(stored: Stored, file: tifffile.TiffFile) -> Stored:
    summary = (file.micromanager_metadata or {}).get("Summary", {})
    size, depth = summary.get("PixelSize_um"), abs(summary.get("z-step_um") or 0)
    return replace(
        stored,
        steps={"Z": (depth, "µm"), "Y": (size, "µm"), "X": (size, "µm")} if size else {},
        channel_names=tuple(summary.get("ChNames", ())),
        frame_interval=in_seconds(summary.get("Interval_ms"), "ms"),
    )


def _imagej(stored: Stored, file: tifffile.TiffFile, page: tifffile.TiffPage) -> Stored:
    """ImageJ leaves out a spacing of 1, and escapes letters beyond ASCII."""
    facts = file.imagej_metadata or {}

    def unit(name: str, default: str) -> str:
        return re.sub(
            r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(facts.get(name, default))
        )

    across, down = (1 / value if value > 0 else None for value in page.resolution)
    sizes = {"X": across, "Y": down, "Z": abs(float(facts.get("spacing", 1)))}
    if "spacing" not in facts and "slices" not in facts:
        del sizes["Z"]
    return replace(
        stored,
        steps={axis: (size, unit(f"{axis.lower()}unit", unit("unit", ""))) for axis, size in sizes.items()},
        frame_interval=in_seconds(facts.get("finterval"), unit("tunit", "s")),
    )


def _lsm(stored: Stored, file: tifffile.TiffFile) -> Stored:
    facts = file.lsm_metadata or {}
    stamps = facts.get("TimeStamps")
    return replace(
        stored,
        steps={axis: (facts.get(f"VoxelSize{axis}", 0) * 1e6, "µm") for axis in "ZYX"},
        channel_names=tuple((facts.get("ChannelColors") or {}).get("ColorNames", ())),
        frame_interval=in_seconds(
            facts.get("TimeIntervall") or usual_step(() if stamps is None else stamps), "s"
        ),
    )


def _metamorph(stored: Stored, file: tifffile.TiffFile) -> Stored:
    facts = file.stk_metadata or {}
    steps: Steps = {}
    if facts.get("SpatialCalibration"):
        steps = {axis: (facts.get(f"{axis}Calibration"), facts.get("CalibrationUnits")) for axis in "YX"}
        steps["Z"] = abs(float(np.median(facts.get("ZDistance", 0)))), "µm"
    dates = facts.get("DatetimeCreated")
    seconds = () if dates is None else (dates - dates[0]) / np.timedelta64(1, "s")
    return replace(stored, steps=steps, frame_interval=in_seconds(usual_step(seconds), "s"))


def _metaseries(stored: Stored, file: tifffile.TiffFile) -> Stored:
    """MetaMorph's newer TIFFs describe each plane in XML."""
    first, last = (
        {
            one.get("id"): one.get("value", "")
            for one in ElementTree.fromstring(text).findall("PlaneInfo/prop")
        }
        for text in (file.pages[index].aspage().description for index in (0, -1))
    )
    gaps, steps, interval = max(len(file.pages) - 1, 1), Steps(), None
    if first.get("spatial-calibration-state") == "on":
        unit = first.get("spatial-calibration-units")
        steps = {axis: (float(first[f"spatial-calibration-{axis.lower()}"]), unit) for axis in "YX"}
        steps["Z"] = abs(float(last.get("z-position", 0)) - float(first.get("z-position", 0))) / gaps, "µm"
    if (name := "acquisition-time-local") in first and name in last:
        duration = datetime.fromisoformat(last[name]) - datetime.fromisoformat(first[name])
        interval = in_seconds(duration.total_seconds() / gaps, "s")
    return replace(stored, steps=steps, frame_interval=interval)


def _resolution(page: tifffile.TiffPage) -> Steps:
    across, down = (1 / value if value > 0 else None for value in page.resolution)
    unit = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}.get(page.resolutionunit)
    if unit is None or across is None or down is None or across * unit > _COARSEST_MICROSCOPE:
        return {}
    return {"X": (across * unit, "µm"), "Y": (down * unit, "µm")}

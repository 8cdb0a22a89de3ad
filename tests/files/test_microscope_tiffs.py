"""The TIFFs of Micro-Manager, MetaMorph and Zeiss, written here from their formats' descriptions."""

import json
import struct

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_ubn_spots import read_image
from napari_ubn_spots.cli import main


def counts(*shape):
    return np.random.default_rng(0).integers(1, 4000, shape).astype("<u2")


class Tiff:
    """A little-endian TIFF with any tags. `header` follows its first 8 bytes."""

    def __init__(self, header=b""):
        self.bytes, self.link = bytearray(b"II*\0\0\0\0\0" + header), 4

    def put(self, data):
        self.bytes += bytes(len(self.bytes) % 2)
        self.bytes += data
        return len(self.bytes) - len(data)

    def page(self, planes, *more):
        """A page for the first of `planes`. Tags are code, type, count and value or offset."""
        height, width = planes.shape[-2:]
        numbers = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 277: 1, 278: height}
        at = self.put(b"")
        numbers |= {273: at + 6 + 12 * (9 + len(more)), 279: 2 * height * width}
        tags = sorted([*((code, 4, 1, value) for code, value in numbers.items()), *more])
        self.put(struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags))
        struct.pack_into("<I", self.bytes, self.link, at)
        self.link = self.put(bytes(4) + planes.tobytes())
        return at


def micro_manager(folder, data, planned_frames, missing=()):
    """`data` is position, time, channel, y and x. Each position gets a file."""
    positions, _, channels = data.shape[:3]
    facts = {"MicroManagerVersion": "2.0.1", "Prefix": "a", "PixelSize_um": 0.1, "Interval_ms": 250}
    facts |= {"Positions": positions, "Frames": planned_frames, "Channels": channels, "Slices": 1}
    summary = json.dumps(facts).encode()
    for p, movie in enumerate(data):
        file = Tiff(
            struct.pack("<8I", 54773648, 0, 483765892, 0, 99384722, 0, 2355492, len(summary)) + summary
        )
        one, note = file.put(struct.pack("<II", 1, 1)), file.put(b'{"Camera": "x"}\0')
        tags = (282, 5, 1, one), (283, 5, 1, one), (296, 3, 1, 1), (51123, 2, 16, note)
        planes = [(t, c) for t, c in np.ndindex(movie.shape[:2]) if (p, t, c) not in missing]
        index = [(c, 0, t, p, file.page(movie[t, c], *tags)) for t, c in planes]
        at = file.put(struct.pack("<II", 3453623, len(index)) + np.array(index, "<u4").tobytes())
        struct.pack_into("<I", file.bytes, 12, at)
        (folder / f"a_MMStack_Pos{p}.tif").write_bytes(file.bytes + bytes(400))
    return folder / "a_MMStack_Pos0.tif"


def test_micro_managers_positions_are_series_and_a_batch_fits_each_once(tmp_path):
    data = counts(3, 2, 2, 24, 20)
    path = micro_manager(tmp_path, data, 2)
    for position, expected in enumerate(data):
        file = read_image(path, position)
        assert (file.series_count, file.axes, file.spacing, file.frame_interval) == (
            3,
            "TCYX",
            (0.1, 0.1),
            0.25,
        )
        np.testing.assert_array_equal(file.data, expected)
    assert main(["detect", str(tmp_path), "-o", str(tmp_path / "out"), "-q", "--channel", "0"]) == 0
    assert pd.read_csv(tmp_path / "out/summary.csv")[
        ["file", "series", "t_physical"]
    ].to_numpy().tolist() == [[f"a_MMStack_Pos{p}.tif", p, t] for p in range(3) for t in (0, 0.25)]
    (tmp_path / "a_MMStack_Pos2.tif").write_bytes(b"")
    with pytest.raises(ValueError, match=r"Pos2.* rewritten"):
        np.asarray(file.data)


def test_an_acquisition_that_was_stopped_gives_its_whole_frames(tmp_path):
    data = counts(2, 4, 2, 24, 20)
    path = micro_manager(tmp_path, data, 10, missing=[(1, 3, 1)])
    np.testing.assert_array_equal(read_image(path, 0).data, data[0])
    np.testing.assert_array_equal(read_image(path, 1).data, data[1, :3])
    assert "only the first 3 of" in read_image(path, 1).note


@pytest.mark.parametrize(("name", "depth", "axes"), [("a.stk", 3, "ZYX"), ("a.STK", 0, "TYX")])
def test_metamorph_stack(tmp_path, name, depth, axes):
    data, file = counts(5, 12, 14), Tiff()
    size, unit = file.put(struct.pack("<II", 13, 100)), file.put(struct.pack("<I", 3) + b"um\0")
    calibration = file.put(struct.pack("<8I", 3, 1, 4, size, 5, size, 6, unit))
    planes = file.put(np.array([(depth, 10, *(2454000, 2000 * k) * 2) for k in range(5)], "<u4").tobytes())
    file.page(data, (33628, 4, 4, calibration), (33629, 5, 5, planes))
    (tmp_path / name).write_bytes(file.bytes + bytes(200))
    read = read_image(tmp_path / name)
    assert (read.axes, read.unit, read.complete().frame_interval) == (axes, "µm", None if depth else 2)
    assert read.spacing == pytest.approx((0.3, 0.13, 0.13)[not depth :])
    np.testing.assert_array_equal(read.data, data)


def test_metamorphs_newer_tiff(tmp_path):
    facts = [("state", "bool", "on"), ("x", "float", 0.16), ("y", "float", 0.16), ("units", "string", "um")]
    props = "".join(f'<prop id="spatial-calibration-{n}" type="{t}" value="{v}"/>' for n, t, v in facts)
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for k, plane in enumerate(counts(5, 12, 14)):
            own = f'<prop id="z-position" type="float" value="{100 + k / 2}"/>'
            own += f'<prop id="acquisition-time-local" type="time" value="20240131 10:00:0{2 * k}.000"/>'
            text = f"<MetaData><PlaneInfo>{props}{own}</PlaneInfo></MetaData>"
            writer.write(plane, description=text, software="MetaSeries", metadata=None)
    file = read_image(tmp_path / "a.tif")
    assert (file.spacing, file.unit, file.frame_interval) == ((0.5, 0.16, 0.16), "µm", 2)


@pytest.mark.parametrize("name", ["a.lsm", "a.LSM"])
def test_zeiss_lsm(tmp_path, name):
    data, file = counts(2, 3, 12, 14), Tiff()
    facts = np.zeros(1, tifffile.TIFF.CZ_LSMINFO)
    sizes = {"X": 14, "Y": 12, "Z": 3, "Channels": 1, "Time": 2}
    values = {f"Dimension{axis}": n for axis, n in sizes.items()} | {"ScanType": 6, "TimeIntervall": 30}
    values |= {"VoxelSizeX": 1e-7, "VoxelSizeY": 1e-7, "VoxelSizeZ": 4e-7}
    for field, value in (values | {"MagicNumber": 0x0400494C, "StructureSize": facts.nbytes}).items():
        facts[field] = value
    tag = (34412, 1, facts.nbytes, file.put(facts.tobytes()))
    for k, plane in enumerate(data.reshape(-1, 12, 14)):
        file.page(plane, *[tag] * (k == 0))
        file.page(plane[::2, ::2], (254, 4, 1, 1))  # its thumbnail
    (tmp_path / name).write_bytes(file.bytes)
    read = read_image(tmp_path / name)
    assert (read.axes, read.unit, read.frame_interval, read.series_count) == ("TZYX", "µm", 30, 1)
    assert read.spacing == pytest.approx((0.4, 0.1, 0.1))
    np.testing.assert_array_equal(read.data, data)

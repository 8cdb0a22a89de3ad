"""CZI, LIF and ND2. They need the extra `vendor`. LIF and ND2 have no writer, so they are written here."""

import pickle
import struct
import sys

import numpy as np
import pytest

from napari_ubn_spots import read_image


def counts(*shape):
    return np.random.default_rng(0).integers(1, 4000, shape).astype("<u2")


def pixels(file):
    """As another process gets them."""
    return np.asarray(pickle.loads(pickle.dumps(file.data)))


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "liffile", None)
    monkeypatch.delitem(sys.modules, "napari_ubn_spots.files.vendor.lif", raising=False)
    (tmp_path / "a.lif").touch()
    with pytest.raises(ValueError, match=r"pip install '\.\[lif\]'"):
        read_image(tmp_path / "a.lif")


@pytest.fixture
def czi():
    return pytest.importorskip("pylibCZIrw.czi", reason="needs the extra czi")


def test_czi_stack(tmp_path, czi):
    data = counts(3, 12, 14)
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for z, plane in enumerate(data):
            writer.write(plane[..., None], plane={"Z": z, "C": 0, "T": 0})
        writer.write_metadata(scale_x=1e-7, scale_y=1e-7, scale_z=4e-7, channel_names={0: "DAPI"})
    file = read_image(tmp_path / "a.czi")
    assert (file.axes, file.unit, file.channel_names) == ("ZYX", "µm", ("DAPI",))
    assert file.spacing == pytest.approx((0.4, 0.1, 0.1))
    np.testing.assert_array_equal(pixels(file), data)
    np.testing.assert_array_equal(file.data[1, 3:9, 5:], data[1, 3:9, 5:])


def test_colour_czi(tmp_path, czi):
    data = counts(12, 14, 3).astype("u1")
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        writer.write(data[..., ::-1].copy())
    assert read_image(tmp_path / "a.czi").axes == "YXS"
    np.testing.assert_array_equal(pixels(read_image(tmp_path / "a.czi")), data)


def test_czi_scenes_and_views_are_series_and_tiles_are_joined(tmp_path, czi):
    data = counts(2, 2, 12, 30)
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        writer._create_plane = lambda plane, scene: {"T": 0, "Z": 0, "C": 0, "S": scene} | plane
        for scene, view in np.ndindex(2, 2):
            for x in (0, 12):
                tile = data[scene, view, :, x : x + 18, None].copy()
                writer.write(tile, (100 * scene + x, -5), {"V": view}, scene=scene)
    for series, expected in enumerate(data.reshape(4, 12, 30)):
        file = read_image(tmp_path / "a.czi", series)
        assert (file.series_count, file.note) == (4, f"view {series % 2 + 1} of 2")
        np.testing.assert_array_equal(pixels(file), expected)


def write_lif(path, data, axes, attachment=""):
    pytest.importorskip("liffile", reason="needs the extra lif")
    known = {"X": (1, 1e-7), "Y": (2, 1e-7), "Z": (3, -4e-7), "T": (4, 2.5), "λ": (5, 1e-8), "M": (10, 1)}
    lengths, strides = (dict(zip(axes, values, strict=True)) for values in (data.shape, data.strides))
    channels = "".join(
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
        f'Max="1" Unit="" LUTName="c{c}" IsLUTInverted="0" BytesInc="{c * strides.get("C", 0)}" BitInc="0"/>'
        for c in range(lengths.pop("C", 1))
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{known[axis][0]}" NumberOfElements="{n}" Origin="0" '
        f'Length="{(n - 1) * known[axis][1]}" Unit="" BitInc="0" BytesInc="{strides[axis]}"/>'
        for axis, n in lengths.items()
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="image">'
        f"<Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
        f'</ImageDescription>{attachment}</Image></Data><Memory Size="{data.nbytes}" MemoryBlockID="M"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, data.nbytes, 0x2A, 1) + "M".encode("utf-16-le")
    path.write_bytes(header + block + data.tobytes())
    return path


def test_lif_movie_of_stacks(tmp_path):
    data = counts(3, 5, 2, 12, 14)
    file = read_image(write_lif(tmp_path / "a.lif", data, "TZCYX"))
    assert (file.axes, file.frame_interval, file.channel_names) == ("TCZYX", 2.5, ("c0", "c1"))
    assert file.spacing == pytest.approx((0.4, 0.1, 0.1))
    np.testing.assert_array_equal(pixels(file), data.swapaxes(1, 2))


def test_lif_wavelengths_are_channels_or_else_series(tmp_path):
    data = counts(5, 2, 12, 14)
    file = read_image(write_lif(tmp_path / "a.lif", data[:, 0].copy(), "λYX"))
    assert (file.axes, file.note) == ("CYX", "the emission wavelengths are read as channels")
    np.testing.assert_array_equal(pixels(file), data[:, 0])
    file = read_image(write_lif(tmp_path / "b.lif", data, "λCYX"), 3)
    assert (file.series_count, file.note) == (5, "emission wavelength 4 of 5")
    np.testing.assert_array_equal(pixels(file), data[3])


@pytest.mark.parametrize(("flip_x", "flip_y", "swap"), [(0, 0, 0), (1, 0, 0), (1, 1, 1)])
def test_lif_tiles_overlap_as_on_the_stage_and_a_distant_one_is_a_series(tmp_path, flip_x, flip_y, swap):
    slide = counts(200, 200)
    corners = [(0, 0), (0, 27), (18, 27), (18, 0), (150, 150)]
    stage = [(x * (-1) ** flip_x * 1e-7, y * (-1) ** flip_y * 1e-7)[:: (-1) ** swap] for y, x in corners]
    tiles = "".join(f'<Tile PosX="{x + 0.03}" PosY="{y + 0.02}"/>' for x, y in stage)
    turns = f'FlipX="{flip_x}" FlipY="{flip_y}" SwapXY="{swap}"'
    scan = f'<Attachment Name="TileScanInfo" {turns}>{tiles}</Attachment>'
    data = np.stack([slide[y : y + 20, x : x + 30] for y, x in corners])
    path = write_lif(tmp_path / "a.lif", data, "MYX", scan)
    joined, alone = read_image(path, 0), read_image(path, 1)
    assert (joined.note, alone.note) == ("4 tiles joined at their stage positions", "stage position 5 of 5")
    np.testing.assert_array_equal(pixels(joined), slide[:38, :57])
    np.testing.assert_array_equal(joined.data[15:25, 29:40], slide[15:25, 29:40])
    np.testing.assert_array_equal(pixels(alone), data[4])


def variant(name, value):
    """A value in the XML of ND2's version 2."""
    if isinstance(value, dict):
        return f"<{name}>{''.join(variant(*item) for item in value.items())}</{name}>"
    kind = {bool: "bool", int: "lx_int32", float: "double", str: "CLxStringW"}[type(value)]
    return f'<{name} runtype="{kind}" value="{str(value).lower()}"/>'


def write_nd2(path, data):
    """`data` is time, position, y, x and channel."""
    pytest.importorskip("nd2", reason="needs the extra nd2")
    frames, positions, height, width, channels = data.shape
    shape = {"uiWidth": width, "uiHeight": height, "uiComp": channels, "uiWidthBytes": data.strides[2]}
    planes = {
        f"a{c}": {"sDescription": f"c{c}", "uiCompCount": 1, "pFluorescentProbe": {"m_sName": "dye"}}
        for c in range(channels)
    }
    points = {
        f"p{p}": {"dPosX": 1.0 * p, "dPosY": 0.0, "dPosZ": 0.0, "dPFSOffset": 0.0} for p in range(positions)
    }
    stage = {"eType": 2, "uLoopPars": {"uiCount": positions, "Points": points}}
    times = {"uiCount": frames, "dStart": 0.0, "dPeriod": 500.0, "dDuration": 0.0}
    times |= {f"d{which}PeriodDiff": 0.0 for which in ("Avg", "Min", "Max")}
    records = {
        "ImageAttributes!": shape
        | {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": frames * positions},
        "ImageMetadataSeq|0!": {
            "bCalibrated": True,
            "dCalibration": 0.2,
            "sPicturePlanes": {"uiCount": channels, "sPlane": planes},
        },
        "ImageMetadata!": {"eType": 1, "uLoopPars": times, "ppNextLevelEx": {"next": stage}},
    }
    chunks = {name: variant("variant", {"no_name": record}).encode() for name, record in records.items()}
    for number, frame in enumerate(data.reshape(frames * positions, -1)):
        chunks[f"ImageDataSeq|{number}!"] = bytes(8) + frame.tobytes()

    def chunk(name, content, room=4072):
        return (
            struct.pack("<IIQ", 0x0ABECEDA, room, len(content)) + name.encode().ljust(room, b"\0") + content
        )

    file, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver2.1".ljust(64, b"\0"), 32), b""
    for name, content in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(file), len(content))
        file += chunk(name, content)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    path.write_bytes(file + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def test_nd2_positions_are_series(tmp_path):
    data = counts(4, 3, 12, 14, 2)
    file = read_image(write_nd2(tmp_path / "a.nd2", data), 1)
    assert (file.series_count, file.axes, file.spacing, file.frame_interval) == (3, "TCYX", (0.2, 0.2), 0.5)
    assert file.channel_names == ("c0", "c1")
    np.testing.assert_array_equal(pixels(file), np.moveaxis(data[:, 1], -1, 1))

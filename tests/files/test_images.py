import os
import pickle
import time

import imagecodecs
import ngff_zarr
import numpy as np
import pytest
import tifffile
import zarr
from numcodecs import Pickle
from PIL import Image

from napari_ubn_spots import Settings, read_image


def counts(*shape):
    return np.random.default_rng(0).integers(1, 4000, shape).astype(np.uint16)


def test_imagej_stack_with_an_escaped_unit(tmp_path):
    data = counts(5, 2, 12, 14)
    metadata = {"axes": "ZCYX", "unit": "\\u00B5m", "spacing": 0.4}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(10, 5), metadata=metadata)
    file = read_image(tmp_path / "a.tif")
    assert (file.axes, file.unit, file.note) == ("ZCYX", "µm", "")
    assert file.spacing == pytest.approx((0.4, 0.2, 0.1))
    np.testing.assert_array_equal(file.data, data)


def test_a_time_lapse_has_no_z_step_until_it_is_called_a_stack(tmp_path):
    metadata = {"axes": "TYX", "unit": "micron", "spacing": 0.4}
    tifffile.imwrite(tmp_path / "a.tif", counts(5, 12, 14), imagej=True, resolution=(5, 5), metadata=metadata)
    file = read_image(tmp_path / "a.tif")
    assert (file.axes, file.spacing) == ("TYX", (0.2, 0.2))
    assert file.complete(Settings(axes="zyx")).spacing == (0.4, 0.2, 0.2)
    assert file.complete(Settings(spacing=3)).spacing == (3,)


def test_ome_tiff_with_mixed_units_and_two_images(tmp_path):
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 300, "PhysicalSizeZUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(counts(9, 9), metadata={"axes": "YX"})
        writer.write(counts(2, 5, 8, 9), metadata={"axes": "CZYX", "Channel": {"Name": ["a", "b"]}} | sizes)
    first, second = (read_image(tmp_path / "a.ome.tif", series) for series in (0, 1))
    assert (first.axes, first.spacing, first.unit, first.series_count) == ("YX", None, None, 2)
    assert (second.axes, second.unit, second.channel_names) == ("CZYX", "µm", ("a", "b"))
    assert second.spacing == pytest.approx((0.3, 0.1, 0.1))
    np.testing.assert_array_equal(second.data, counts(2, 5, 8, 9))


@pytest.mark.parametrize("plane_by_plane", [False, True])
def test_an_unnamed_axis_is_z_and_the_note_says_so(tmp_path, plane_by_plane):
    data = counts(6, 12, 14)
    for part in data if plane_by_plane else [data]:
        tifffile.imwrite(tmp_path / "a.tif", part, append=True)
    file = read_image(tmp_path / "a.tif")
    assert (file.axes, file.note, file.series_count) == ("ZYX", "unnamed axis read as z", 1)
    np.testing.assert_array_equal(file.data, data)


def test_two_unnamed_axes_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", counts(2, 6, 12, 14))
    assert read_image(tmp_path / "a.tif").axes is None


@pytest.mark.parametrize(
    ("resolution", "unit", "spacing"),
    [(72, "inch", None), (300, "inch", None), (5e4, "centimeter", (0.2, 0.2))],
)
def test_a_printer_resolution_is_no_pixel_size(tmp_path, resolution, unit, spacing):
    tifffile.imwrite(tmp_path / "a.tif", counts(9, 9), resolution=(resolution,) * 2, resolutionunit=unit)
    assert read_image(tmp_path / "a.tif").spacing == pytest.approx(spacing)


FLAVOURS = [
    {},
    {"metadata": None},
    {"byteorder": ">"},
    {"compression": "lzw", "rowsperstrip": 7},
    {"compression": "zlib", "metadata": None},
    {"tile": (16, 16), "bigtiff": True},
    {"imagej": True, "metadata": {"axes": "ZYX"}},
    {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True},
    {"imagej": True, "metadata": {"axes": "ZYX"}, "compression": "zlib"},
    {"ome": True, "metadata": {"axes": "ZYX"}},
    {"ome": True, "metadata": {"axes": "ZYX"}, "compression": "zlib"},
]


@pytest.mark.parametrize("options", FLAVOURS, ids=str)
def test_any_part_can_be_read_in_another_process(tmp_path, options):
    data = counts(6, 40, 50)
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    copy = pickle.loads(pickle.dumps(read_image(tmp_path / "a.tif").data))
    np.testing.assert_array_equal(copy[2:5, 9:33, 20:], data[2:5, 9:33, 20:])


@pytest.mark.parametrize("options", FLAVOURS, ids=str)
def test_a_truncated_file_is_refused_or_gives_every_pixel(tmp_path, options):
    data = counts(6, 20, 30)
    tifffile.imwrite(tmp_path / "whole.tif", data, **options)
    whole = (tmp_path / "whole.tif").read_bytes()
    for length in np.linspace(0, len(whole) - 1, 40).astype(int):
        path = tmp_path / f"cut{length}.tif"
        path.write_bytes(whole[:length])
        try:
            file = read_image(path)
            read = np.asarray(file.data)
        except ValueError as error:
            assert path.name in str(error)
        else:
            np.testing.assert_array_equal(read, data, err_msg=f"cut at {length} of {len(whole)}")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_header_that_claims_an_absurd_shape(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", counts(9, 9), metadata=None, compression=compression)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(2_000_000_000)
    with pytest.raises(ValueError, match="claims the shape"):
        read_image(tmp_path / "a.tif")
    zarr.create_array(tmp_path / "a.zarr", shape=(10**9, 10**9), chunks=(64, 64), dtype="u2")
    with pytest.raises(ValueError, match="the limit is"):
        read_image(tmp_path / "a.zarr")


@pytest.mark.parametrize(("samples", "axes"), [((), "YX"), ((2,), "YX"), ((3,), "YXS"), ((4,), "YXS")])
def test_png_keeps_16_bits(tmp_path, samples, axes):
    data = counts(9, 11, *samples)
    (tmp_path / "a.PNG").write_bytes(imagecodecs.png_encode(data))
    file = read_image(tmp_path / "a.PNG")
    assert file.axes == axes
    np.testing.assert_array_equal(file.data, data[..., 0] if samples == (2,) else data)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    data = counts(2, 5, 12, 14)
    scale, units = {"z": 0.5, "y": 0.1, "x": 0.1}, dict.fromkeys("zyx", "micrometer")
    image = ngff_zarr.to_ngff_image(data, dims=list("czyx"), scale=scale, axes_units=units)
    ngff_zarr.to_ome_zarr(tmp_path / "a.ome.zarr", ngff_zarr.to_multiscales(image, []), version=version)
    file = read_image(tmp_path / "a.ome.zarr")
    assert (file.axes, file.spacing, file.unit) == ("CZYX", (0.5, 0.1, 0.1), "µm")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(file.data)), data)


def test_pyramids_and_containers_of_several_images(tmp_path):
    data = counts(256, 256)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(data, subifds=1, tile=(32, 32))
        writer.write(data[::2, ::2], subfiletype=1, tile=(32, 32))
    file = read_image(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(file.levels, [data[::2, ::2]])
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for series in range(2):
        pyramid = ngff_zarr.to_multiscales(data + series, [2], ngff_zarr.Methods.ITKWASM_BIN_SHRINK)
        ngff_zarr.to_ome_zarr(tmp_path / "a.zarr" / str(series), pyramid, version="0.4")
    file = read_image(tmp_path / "a.zarr", 1)
    assert (file.series_count, [level.shape for level in file.levels]) == (2, [(128, 128)])
    np.testing.assert_array_equal(file.data, data + 1)


def test_a_pickled_zarr_is_not_opened(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(9, 9), dtype="u2", zarr_format=2, filters=[Pickle()])
    with pytest.raises(ValueError, match="pickled"):
        read_image(tmp_path / "a.zarr")


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.docx", "a.ozx"])
def test_a_file_that_is_no_image_is_named(tmp_path, name):
    (tmp_path / name).write_text("not an image")
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1040, 1392), {"compression": "lzw"}),
        ((2160, 2560), {"compression": "zlib"}),
        ((1000, 1000), {"tile": (256, 256)}),
    ],
)
def test_compressed_and_tiled_tiffs_of_camera_sizes(tmp_path, shape, options):
    data = counts(*shape)
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    file = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(file.data, data)
    np.testing.assert_array_equal(file.data[901:3:-7, 5], data[901:3:-7, 5])


def test_a_failing_library_is_not_called_damage(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", counts(9, 9), compression="lzw")
    file = read_image(tmp_path / "a.tif")
    monkeypatch.setattr(zarr, "open_array", None)
    with pytest.raises(ValueError, match=r"cannot read .*a\.tif: TypeError") as raised:
        np.asarray(file.data)
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize("name", ["a.jpg", "a.JPEG"])
@pytest.mark.parametrize("colours", [(), (3,)])
def test_jpeg(tmp_path, name, colours):
    data = np.broadcast_to(np.arange(0, 256, 4, np.uint8), (*colours, 48, 64)).T.copy()
    Image.fromarray(data).save(tmp_path / name, quality=95)
    file = read_image(tmp_path / name)
    assert file.axes == "YXS"[: data.ndim]
    np.testing.assert_allclose(file.data.astype(int), data, atol=2)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 40)
    with pytest.raises(ValueError, match="truncated"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("data", "options", "axes"),
    [
        (counts(9, 11, 3), {"metadata": None, "description": "ImageJ=1.54f\nchannels=3\n"}, "YXC"),
        (counts(3, 9, 11), {"planarconfig": "separate"}, "CYX"),
        (counts(4, 9, 11).astype("f4"), {"planarconfig": "separate"}, "CYX"),
        (counts(5, 3, 9, 11), {"planarconfig": "separate"}, "ZCYX"),
        (counts(9, 11, 3).astype("u1"), {}, "YXS"),
        (counts(9, 11, 3), {}, "YXS"),
        (counts(3, 9, 11).astype("u1"), {"planarconfig": "separate"}, "SYX"),
    ],
    ids=range(7),
)
def test_only_colour_pictures_have_a_colour_axis(tmp_path, data, options, axes):
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", **options)
    file = read_image(tmp_path / "a.tif")
    assert file.axes == axes and ("tagged as RGB" in file.note) == axes.endswith("CYX")
    np.testing.assert_array_equal(file.data, data)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_min_is_white_tiff_is_read_as_it_displays(tmp_path, dtype):
    data = counts(9, 11).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="miniswhite")
    file = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(np.asarray(file.data), np.iinfo(dtype).max - data, strict=True)
    np.testing.assert_array_equal(file.numbers, data)


@pytest.mark.parametrize("grey", [False, True])
def test_a_palette_png_is_read_as_it_displays_and_keeps_its_labels(tmp_path, grey):
    labels, palette = (counts(9, 11) % 200).astype("u1"), counts(256, 1 if grey else 3).astype("u1")
    picture = Image.fromarray(labels)
    picture.putpalette(np.broadcast_to(palette, (256, 3)).tobytes())
    picture.save(tmp_path / "a.png")
    file = read_image(tmp_path / "a.png")
    np.testing.assert_array_equal(file.data, palette[labels].squeeze())
    np.testing.assert_array_equal(file.numbers, labels)


@pytest.mark.parametrize(
    ("flavour", "facts"),
    [
        ("imagej", {"finterval": 1.5}),
        ("imagej", {"finterval": 1500, "tunit": "msec"}),
        ("ome", {"TimeIncrement": 0.025, "TimeIncrementUnit": "min"}),
        ("ome", {"TimeIncrement": 1, "Plane": {"DeltaT": [0, 1.5, 3, 4.5, 7]}}),
    ],
)
def test_the_frame_interval_is_in_seconds(tmp_path, flavour, facts):
    tifffile.imwrite(tmp_path / "a.tif", counts(5, 9, 9), metadata={"axes": "TYX"} | facts, **{flavour: True})
    file = read_image(tmp_path / "a.tif")
    assert file.complete().frame_interval == pytest.approx(1.5)
    assert file.complete(Settings(frame_interval=4)).frame_interval == 4
    assert file.complete(Settings(axes="ZYX")).frame_interval is None


def test_ome_zarr_with_two_scales_and_axes_known_by_their_type(tmp_path):
    def scale(*sizes):
        return {"coordinateTransformations": [{"type": "scale", "scale": sizes}]}

    axes = [{"name": "when", "type": "time", "unit": "millisecond"}, {"name": "z", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in ("row", "column")]
    image = {"axes": axes, "datasets": [{"path": "0"} | scale(5, 1, 2, 3)]} | scale(100, 1, 50, 50)
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"multiscales": [image]})
    group.create_array("0", data=counts(3, 2, 9, 9))
    file = read_image(tmp_path / "a.zarr")
    assert (file.axes, file.spacing, file.unit, file.frame_interval) == ("TCYX", (100, 150), "nm", 0.5)


@pytest.mark.parametrize("change", ["move", "replace", "write", "erase"])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_that_changes_while_open_is_never_read_as_zeros_or_a_mix(tmp_path, change, zarr_format):
    path, data = tmp_path / "a.zarr", counts(8, 8) * (np.arange(8) < 4)
    array = zarr.create_array(path, data=data, chunks=(4, 4), zarr_format=zarr_format)
    file = read_image(path)
    np.testing.assert_array_equal(file.data, data)  # its empty chunks were never written
    time.sleep(0.05)  # longer than a tick of the file system's clock
    if change == "move":
        path.rename(tmp_path / "b.zarr")
    elif change == "replace":
        zarr.create_array(path, data=data + 1, chunks=(4, 4), zarr_format=zarr_format, overwrite=True)
    else:
        array[:4, :4] = change == "write"
    with pytest.raises(ValueError, match=r"a\.zarr was moved, removed or rewritten"):
        np.asarray(file.data)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_tiff_that_changes_while_open(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", counts(9, 9), compression=compression)
    file = read_image(tmp_path / "a.tif")
    tifffile.imwrite(tmp_path / "a.tif", counts(20, 20), compression=compression)
    with pytest.raises(ValueError, match="rewritten"):
        np.asarray(file.data)
    with pytest.raises(ValueError, match="no series 1: it holds 1"):
        read_image(tmp_path / "a.tif", 1)

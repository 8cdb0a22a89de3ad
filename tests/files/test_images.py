import pickle

import cloudpickle
import imagecodecs
import ngff_zarr
import numpy as np
import pytest
import tifffile
import zarr
from numcodecs import Pickle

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


def test_czi(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi", reason="needs the vendor extra")
    data = counts(3, 12, 14)
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for z, plane in enumerate(data):
            writer.write(plane[..., None], plane={"Z": z, "C": 0, "T": 0})
        writer.write_metadata(scale_x=1e-7, scale_y=1e-7, scale_z=4e-7, channel_names={0: "DAPI"})
    file = read_image(tmp_path / "a.czi")
    assert (file.axes, file.unit) == ("ZYX", "µm")
    assert file.spacing == pytest.approx((0.4, 0.1, 0.1))
    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(file.data)), data)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.docx", "a.ozx"])
def test_a_file_that_is_no_image_is_named(tmp_path, name):
    (tmp_path / name).write_text("not an image")
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read_image(tmp_path / name)

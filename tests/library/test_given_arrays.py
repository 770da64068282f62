"""Arrays of other libraries, as inputs and as options."""

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

import photonloom
from acquisition.files import slabs
from app.jobs.ism.options import LifetimeOptions
from app.jobs.ism.response import TimedScans, response_for
from tests import decays

STACK = np.random.default_rng(0).integers(100, 999, (3, 40, 56), np.uint16)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set(scheduler="synchronous"):  # its threads would outlive the test
        yield


@pytest.mark.parametrize(
    "wrap",
    [
        lambda array: array,
        lambda array: [array],
        lambda array: da.from_array(array, chunks=2) if hasattr(array, "chunks") else array[1:],
        lambda array: np.asarray(array) if isinstance(array, np.memmap) else array,
    ],
)
def test_the_file_behind_an_array_is_never_replaced(wrap):
    STACK.tofile("raw.tif")
    with h5py.File("mine.h5", "w") as file:
        stored = {
            "mine.h5": file.create_dataset("stack", data=STACK),
            "raw.tif": np.memmap("raw.tif", STACK.dtype, "r", shape=STACK.shape),
            "mine.zarr": zarr.open_group("mine.zarr").create_array("stack", data=STACK),
        }
        for name, array in stored.items():
            with pytest.raises(photonloom.FileError, match="the input"):
                photonloom.export(wrap(array), name, overwrite=True)
            with pytest.raises(photonloom.FileError, match="the input"):
                photonloom.destripe(STACK, name, mask=array, overwrite=True)


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("chunks", [None, {}])
def test_nor_is_the_zarr_that_xarray_opened(chunks):
    xr.Dataset({"stack": (list("zyx"), STACK)}).to_zarr("mine.zarr")
    stack = xr.open_zarr("mine.zarr", chunks=chunks)["stack"]
    with pytest.raises(photonloom.FileError, match="the input"):
        photonloom.export(stack, "mine.zarr", overwrite=True)
    np.testing.assert_array_equal(photonloom.export(stack).image, STACK)


@pytest.mark.parametrize("names", ["x y", "y x z", "t z y x", "X channel Y time"])
def test_named_dimensions_are_believed(names):
    names = names.split()
    axes = "".join(name[0].upper() for name in names)
    values = np.arange(120).reshape(2, 3, 4, 5)[(0,) * (4 - len(names))]
    expected = photonloom.export(values, axes=axes).images[...]
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("a", data=values)
        for dimension, name in zip(dataset.dims, names, strict=True):
            dimension.label = name
        in_zarr = zarr.create_array("a.zarr", data=values, dimension_names=names)
        for array in (xr.DataArray(values, dims=names), dataset, in_zarr):
            result = photonloom.export(array)
            assert result.axes == axes and not result["warnings"]
            np.testing.assert_array_equal(result.images[...], expected)


def test_a_list_of_arrays_is_stacked():
    for count in (1, 3):
        stacked = photonloom.export(list(STACK[:count]), axes="ZYX").image
        np.testing.assert_array_equal(stacked, STACK[:count], strict=True)
    with pytest.raises(photonloom.SettingsError, match="differ in shape"):
        photonloom.export([STACK[0], STACK[0].T])


@pytest.mark.parametrize("axes", ["ZXY", "XYZ", "YZX"])
@pytest.mark.parametrize("of_mask", ["YX", "ZYX"])
def test_a_mask_is_laid_out_as_its_input_is(axes, of_mask):
    def arranged(values, own):
        return values.transpose([own.index(axis) for axis in axes if axis in own])

    stack, mask = STACK.copy(), np.zeros(STACK.shape[-len(of_mask) :], bool)
    stack[:, np.r_[9:13, 20:23, 29:34]] //= 3
    mask[..., :20] = True
    expected = photonloom.destripe(stack, mask=mask).image
    found = photonloom.destripe(arranged(stack, "ZYX"), axes=axes, mask=arranged(mask, of_mask))
    assert (expected != stack).any()
    np.testing.assert_array_equal(found.image, arranged(expected, "ZYX"))


def response_used(request):
    with request.open() as series:
        response = response_for(request, series, TimedScans.of(series, 40))
        return request.write(series, photonloom.Report({"rad": np.angle(response.phasors)}))


@pytest.mark.usefixtures("reports_not_rendered")
def test_a_response_may_have_any_of_its_usual_forms():
    dye = decays.counts_of([(np.full((8, 10, 25), 300.0), decays.timing(2.5))])
    gold = decays.scatterer(decays.timing(0))
    decays.write_dfd("dye.h5", dye)
    decays.write_dfd("gold.h5", gold)
    saved, curves = photonloom.response("gold.h5", "response.json"), gold.sum(axis=(0, 1))
    job = photonloom.Job("look", "Look.", response_used, LifetimeOptions)
    expected_rad = job("dye.h5", irf="gold.h5")["rad"]
    for scan, axes, irf in (
        ("dye.h5", None, gold),
        ("dye.h5", None, saved),
        ("dye.h5", None, np.transpose(saved["histograms"])),
        (dye[None], "TYXHC", gold),
        (dye.T, "CHXY", curves.T),
    ):
        found = job(scan, axes=axes, irf=irf, laser_mhz=40)
        np.testing.assert_allclose(found["rad"], expected_rad, atol=1e-3)
    of_all = job("dye.h5", irf=curves[:, 3])["rad"]
    np.testing.assert_allclose(of_all, np.full(25, expected_rad[3]), atol=1e-3)


@pytest.mark.parametrize(("kept_bytes", "reads"), [(2**28, 1), (2 * STACK[0].nbytes, 2)])
def test_a_chunk_is_read_once_if_there_is_room_to_keep_it(kept_bytes, reads, monkeypatch):
    calls = []

    def counted(function):
        return lambda *given, **more: calls.append(1) or function(*given, **more)

    monkeypatch.setattr(slabs, "_KEPT_BYTES", kept_bytes)
    with h5py.File("a.h5", "w") as file:
        for array, method in (
            (file.create_dataset("a", data=STACK, chunks=(3, 8, 8)), "__getitem__"),
            (zarr.create_array("a.zarr", data=STACK, chunks=(3, 32, 32)), "__getitem__"),
            (da.from_array(STACK), "compute"),
        ):
            monkeypatch.setattr(type(array), method, counted(getattr(type(array), method)))
            calls.clear()
            np.testing.assert_array_equal(photonloom.export(array, axes="TYX").image, STACK)
            assert len(calls) == reads


@pytest.mark.parametrize("out", ["a.ome.tif", "a.ome.zarr"])
@pytest.mark.parametrize(("wide", "narrow"), [("i8", "i4"), ("u8", "u4")])
def test_64_bit_integers_are_written_as_32_if_they_fit(out, wide, narrow, tmp_path):
    values = STACK.astype(wide)
    values[2, 0, :2] = np.iinfo(narrow).min, np.iinfo(narrow).max
    with pytest.raises(photonloom.FileError, match=r"too large.*\.h5"):
        photonloom.export(values + 1, out)
    assert not list(tmp_path.iterdir())
    written = photonloom.export(values, out).image
    np.testing.assert_array_equal(written, values.astype(narrow), strict=True)


@pytest.mark.parametrize("dtype", ["u4", "i4", "u8", "i8"])
def test_no_sum_wraps_around(dtype):
    limits = np.iinfo(dtype)
    for extreme in filter(None, (limits.min, limits.max)):
        movie = np.zeros((2, 3, 4), dtype)
        movie[0, 0, 0] = movie[1, 1, 1] = extreme
        summed = photonloom.export(movie, axes="TYX", sum_frames=2).image
        np.testing.assert_array_equal(summed[0], movie[0] + movie[1], strict=True)
        movie[1, 0, 0] = np.sign(float(extreme))
        with pytest.raises(photonloom.FileError, match="too large"):
            photonloom.export(movie, axes="TYX", sum_frames=2)
        with pytest.raises(photonloom.FileError, match="too large"):
            photonloom.export(movie, axes="HYX")

        def read_decays(request):
            with request.open() as series:
                series.decays.read((0, 0, 0), slice(None))

        with pytest.raises(photonloom.FileError, match="too large"):
            photonloom.Job("look", "Look.", read_decays)(
                movie[..., None], axes="TYXH", sum_frames=2
            )


@pytest.mark.parametrize(
    ("axes", "part"),
    [
        ("TYX", {"times": "0:1"}),
        ("TYX", {"sum_frames": 3}),
        ("ZYX", {"plane": 1}),
        ("CYX", {"channel": np.int64(1)}),
    ],
)
def test_a_part_keeps_the_axes_of_the_array(axes, part):
    result = photonloom.export(STACK, axes=axes, **part)
    assert (result.axes, result.image.shape) == (axes, (1, 40, 56))


def test_wavelengths_are_those_of_the_whole_file():
    scan = np.ones((50, 9, 12), np.uint16)
    options = {"axes": "CYX", "method": "sum", "channel": 1}
    for given_nm in (np.array([640, 488]), np.float32(488)):
        result = photonloom.reconstruct(scan, excitation_nm=given_nm, **options)
        assert (result.axes, result["optics"]["excitation_nm"]) == ("YX", 488)
    with pytest.raises(photonloom.SettingsError, match="has 2 colour"):
        photonloom.reconstruct(scan, excitation_nm=[640, 561, 488], **options)


def test_times_of_an_unnamed_stack_suggest_its_axes():
    with pytest.raises(photonloom.SettingsError, match="give --axes TYX"):
        photonloom.export(STACK, times="0:2")

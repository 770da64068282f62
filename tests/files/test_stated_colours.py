"""The colours that files state for their channels: read, shown, and kept in results."""

import json
import struct

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

import photonloom
from acquisition.files.provenance import Colour
from acquisition.files.tints import with_stated_rgb
from acquisition.optics import KnownOptics
from app.napari.layers import layers_of
from app.viewing.layers import default_layers
from tests.results import series_from
from tests.tiffs import counting, load, write_lsm, write_micromanager, write_ndtiff
from tests.vendor_writers import subblocks_of, write_czi, write_nd2

IMAGES = counting(3, 5, 7)
RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
ORANGE, SKY = (255, 100, 0), (10, 60, 250)
STATED = (ORANGE, SKY, GREEN)
JAVA = [int.from_bytes(bytes([255, *rgb]), signed=True) for rgb in STATED]
HEX = [bytes(rgb).hex() for rgb in STATED]
ENDINGS = (".ome.tif", ".ome.zarr", ".h5")


def maps(series):
    return [layer.colour_map for layer in default_layers(series)]


def lut(rgb):
    return np.linspace(0, rgb, 256).T.astype(np.uint8)


def ome(folder, rgbs=STATED):
    numbers = [int.from_bytes(bytes([*rgb, 255]), signed=True) for rgb in rgbs]
    metadata = {"axes": "CYX", "Channel": {"Color": numbers}}
    tifffile.imwrite(folder / "a.ome.tif", IMAGES, photometric="minisblack", metadata=metadata)
    return folder / "a.ome.tif"


def fiji(folder, **metadata):
    metadata = metadata or {"mode": "composite", "LUTs": [lut(rgb) for rgb in STATED]}
    tifffile.imwrite(folder / "a.tif", IMAGES, imagej=True, metadata={"axes": "CYX", **metadata})
    return folder / "a.tif"


def micromanager(folder):
    images = [((channel, 0, 0, 0), image, {}) for channel, image in enumerate(IMAGES)]
    write_micromanager(folder / "a.tif", {"Frames": 1, "Channels": 3, "ChColors": JAVA}, images)
    return folder / "a.tif"


def ndtiff(folder):
    images = [({"channel": name}, image, {}) for name, image in zip("abc", IMAGES, strict=True)]
    write_ndtiff(folder, {"ChNames": ["c", "b", "a"], "ChColors": JAVA[::-1]}, images)
    (folder / "display_settings.txt").write_text("cut sho")
    return folder


def ndtiff_as_last_shown(folder):
    shown = {name: {"Color": number} for name, number in zip("cba", JAVA[::-1], strict=True)}
    images = [({"channel": n}, image, {"Channel": "abc"[n]}) for n, image in enumerate(IMAGES)]
    write_ndtiff(folder, {"ChColors": JAVA[::-1]}, images)
    (folder / "display_settings.txt").write_text(json.dumps(shown))
    return folder


def lsm(folder):
    path, images = folder / "a.lsm", IMAGES[None, None, None]
    write_lsm(path, images)
    write_lsm(path, images, OffsetChannelColors=path.stat().st_size)
    block = b"".join(bytes([*rgb, 0]) for rgb in STATED) + struct.pack("<I4s", 4, b"Ch1") * 3
    with path.open("ab") as file:
        file.write(struct.pack("<6I", 24 + len(block), 3, 3, 24, 36, 0) + block)
    return path


def ome_zarr(folder):
    image = {"axes": ["c", "y", "x"], "datasets": [{"path": "0"}]}
    attributes = {"multiscales": [image], "omero": {"channels": [{"color": each} for each in HEX]}}
    group = zarr.create_group(folder / "a.zarr", zarr_format=2, attributes=attributes)
    group.create_array("0", data=IMAGES)
    return folder / "a.zarr"


def czi(folder):
    taken = "".join(f'<Channel Id="{n}"><Color>#FFFF00FF</Color></Channel>' for n in range(3))
    shown = "".join(f'<Channel Id="{n}"><Color>#FF{HEX[n]}</Color></Channel>' for n in (2, 0, 1))
    xml = f"<Information><Image><Dimensions><Channels>{taken}</Channels></Dimensions></Image>"
    xml += f"</Information><DisplaySetting><Channels>{shown}</Channels></DisplaySetting>"
    write_czi(folder / "a.czi", subblocks_of(IMAGES, "C"), xml)
    return folder / "a.czi"


def nikon(folder):
    channels = {str(rgb): (488.0, 520.0, int.from_bytes(bytes(rgb), "little")) for rgb in STATED}
    return write_nd2(folder / "a.nd2", {0: IMAGES.transpose(1, 2, 0)}, channels=channels)


@pytest.mark.parametrize(
    "write", [ome, fiji, micromanager, ndtiff, ndtiff_as_last_shown, lsm, ome_zarr, czi, nikon]
)
def test_each_format_gives_its_colours(tmp_path, write):
    _, series = load(write(tmp_path))
    assert series.provenance.stated_rgb == STATED
    assert maps(series) == ["red", "blue", "green"]


@pytest.mark.parametrize(
    ("metadata", "stated"),
    [
        ({"mode": "composite"}, (RED, GREEN, BLUE)),
        ({"mode": "grayscale"}, ()),
        ({"LUTs": [lut(RED)[:, ::-1], lut(BLUE), lut(RED) | lut(GREEN) * 2]}, (None, BLUE, None)),
    ],
)
def test_only_an_even_lut_from_black_is_a_tint(tmp_path, metadata, stated):
    assert load(fiji(tmp_path, **metadata))[1].provenance.stated_rgb == stated


@pytest.mark.parametrize(
    ("stated", "shown"),
    [
        ([RED, RED], ["green", "magenta"]),
        ([WHITE, (128, 128, 128), (0, 0, 0)], ["green", "magenta", "cyan"]),
        ([WHITE, (0, 90, 0)], ["grey", "green"]),
        ([ORANGE, RED], ["yellow", "red"]),
        ([GREEN, GREEN, BLUE], ["green", "magenta", "blue"]),
        ([None, GREEN], ["magenta", "green"]),
        ([RED], ["grey"]),
    ],
)
def test_what_is_shown_for_what_is_stated(stated, shown):
    assert maps(with_stated_rgb(series_from(counting(1, 1, len(stated), 2, 3)), stated)) == shown


@given(st.lists(st.none() | st.tuples(*[st.integers(0, 255)] * 3), min_size=2, max_size=8))
def test_no_two_channels_share_a_colour(stated):
    series = with_stated_rgb(series_from(counting(1, 1, len(stated), 2, 3)), stated)
    assert len(set(maps(series))) == len(stated)


def test_elements_and_what_is_made_of_them_have_the_colour_that_they_share():
    colours = [Colour(name=str(nm), optics=KnownOptics(emission_nm=nm)) for nm in (520, 570)]
    facts = {"detector": "any", "colours": tuple(colours), "colour_of_channel": (0, 0, 1, 1)}
    scan = series_from(counting(1, 1, 4, 2, 3), stated_rgb=(BLUE, BLUE, RED, GREEN), **facts)
    assert maps(scan) == ["blue", "yellow"]
    assert maps(scan.with_channels([("a", [2, 3]), ("b", [0, 1])], scan.read)) == ["yellow", "blue"]
    assert maps(scan.with_channels([("a", [0]), ("b", [0])], scan.read)) == ["green", "magenta"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_results_keep_them(tmp_path, ending):
    whole, part = tmp_path / f"whole{ending}", tmp_path / f"part{ending}"
    photonloom.export(ome(tmp_path), whole)
    photonloom.export(whole, part, channel=1)
    assert load(whole)[1].provenance.stated_rgb == STATED
    assert load(part)[1].provenance.stated_rgb == (SKY,)
    with photonloom.open_file(whole) as images:
        shown = [options["colormap"] for _, options, _ in layers_of(images, images.series)]
    assert shown == ["red", "blue", "green"]
    if ending == ".ome.zarr":
        channels = zarr.open_group(whole).attrs["ome"]["omero"]["channels"]
        assert [channel["color"].lower() for channel in channels] == HEX
    if ending == ".ome.tif":
        pixels = tifffile.xml2dict(tifffile.tiffcomment(whole))["OME"]["Image"]["Pixels"]
        assert [
            each["Color"].to_bytes(4, signed=True).hex()[:6] for each in pixels["Channel"]
        ] == HEX


def test_the_colours_that_we_chose_are_not_read_as_stated(tmp_path):
    result = tmp_path / "b.ome.zarr"
    photonloom.export(ome(tmp_path, [WHITE] * 3), result)
    for path, axes in ((result, None), (result / "0", None), (result, "ZTCYX"), (result, "CZTYX")):
        assert load(path, axes)[1].provenance.stated_rgb == ()

"""OME-XML for both OME formats, with each fact in the field that other programs look in."""

import itertools
import math
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np

from acquisition.errors import FileError
from acquisition.files.header import software
from acquisition.files.placing import crop_offset_um, plane_places_um
from acquisition.files.provenance import Colour, Provenance, Rgb
from acquisition.files.series import Series
from acquisition.files.stored_provenance import provenance_json
from acquisition.files.tints import emission_rgb, written_rgbs

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_PIXELS_END = "</Pixels>"
_INTEGER_TYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32")
_PIXEL_TYPES = {"float32": "float", "float64": "double"} | {name: name for name in _INTEGER_TYPES}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class ImageXml(NamedTuple):
    """What one position adds to each part of the document."""

    instrument: str
    image: str
    annotation: str


def image_xml(series: Series, number: int, first_page: int | None = None) -> ImageXml:
    """Of the image of that number. Only that of a TIFF has a `first_page`."""
    facts = series.provenance
    instrument = _instrument(series, number)
    image = _element(
        "Image", ID=f"Image:{number}", Name=facts.position_name or unnamed_image(number)
    )
    if started := _date(facts.started):
        _add(image, "AcquisitionDate").text = started
    _add(image, "Description").text = provenance_json(series)
    if len(instrument):
        _add(image, "InstrumentRef", ID=instrument.get("ID"))
    if instrument.find("Objective") is not None:
        index = facts.optics.refractive_index
        _add(image, "ObjectiveSettings", ID=f"Objective:{number}", RefractiveIndex=index)
    if facts.stage_um:
        y_um, x_um = facts.stage_um
        name = facts.position_name or f"Position {facts.position}"
        _add(image, "StageLabel", Name=name, **_measure("X", x_um), **_measure("Y", y_um))
    pixels = _add_pixels(image, series, number, "XYZCT" if first_page is None else "XYCZT")
    for channel, rgb in enumerate(_channel_rgbs(series)):
        _add_channel(pixels, series, number, channel, rgb)
    if first_page is None:
        _add(pixels, "MetadataOnly")
    else:
        _add(pixels, "TiffData", IFD=first_page, PlaneCount=math.prod(series.shape.planes))
    annotation = ""
    if facts.comment:
        comment = _element("CommentAnnotation", ID=f"Annotation:{number}")
        _add(comment, "Value").text = _NOT_XML.sub("", facts.comment)
        _add(image, "AnnotationRef", ID=comment.get("ID"))
        annotation = _text(comment)
    with_planes = _text(image).replace(_PIXELS_END, _planes_xml(series) + _PIXELS_END)
    return ImageXml(_text(instrument) if len(instrument) else "", with_planes, annotation)


def unnamed_image(number: int) -> str:
    """What an image is called whose position has no name."""
    return f"Image{number}"


def ome_xml(images: Sequence[ImageXml]) -> str:
    """The whole document, in ASCII."""
    instruments, described, annotations = ("".join(part) for part in zip(*images, strict=True))
    if annotations:
        annotations = f"<StructuredAnnotations>{annotations}</StructuredAnnotations>"
    opening = (
        f'<?xml version="1.0" encoding="UTF-8"?><OME xmlns="{_SCHEMA}" Creator="{software()}">'
    )
    return f"{opening}{instruments}{described}{annotations}</OME>"


def without_planes(xml: str) -> Element:
    """What was written for a TIFF, but for the element of each plane, which is most of it."""
    kept, start = [], 0
    while (planes := xml.find("<TiffData", start)) >= 0:
        kept.append(xml[start:planes])
        start = xml.index(_PIXELS_END, planes)
    return fromstring("".join([*kept, xml[start:]]))


def _element(tag: str, **attributes: str | float | None) -> Element:
    """Attributes that are None are left out."""
    stated = {name: str(value) for name, value in attributes.items() if value is not None}
    return Element(tag, {name: _NOT_XML.sub("", text) for name, text in stated.items()})


def _add(parent: Element, tag: str, **attributes: str | float | None) -> Element:
    return SubElement(parent, tag, _element(tag, **attributes).attrib)


def _text(element: Element) -> str:
    return tostring(element).decode("ascii")


def _measure(name: str, value: float | None, unit: str = "µm") -> dict[str, str]:
    if value is None or math.isnan(value):
        return {}
    return {name: str(round(float(value), 12)), f"{name}Unit": unit}


def _date(started: str | None) -> str | None:
    """The schema takes only one of the forms of ISO 8601."""
    try:
        return datetime.fromisoformat(started or "").isoformat()
    except ValueError:
        return None


def _colour(facts: Provenance, channel: int) -> Colour:
    """A run for which no colours were chosen had one all the same."""
    if facts.colours:
        return facts.colour_of(channel) or Colour(name="", optics=facts.optics)
    return Colour(
        name="", optics=facts.optics, laser_mw=facts.laser_mw, exposure_s=facts.exposure_s
    )


def _laser_id(facts: Provenance, number: int, channel: int) -> str | None:
    """Each colour has a laser of its own, since OME keeps the power there."""
    if not _colour(facts, channel).laser_mw:
        return None
    return f"LightSource:{number}:{facts.colour_of_channel[channel] if facts.colours else 0}"


def _instrument(series: Series, number: int) -> Element:
    facts = series.provenance
    instrument = _element("Instrument", ID=f"Instrument:{number}")
    channels = range(series.shape.channel)
    lasers = {_laser_id(facts, number, channel): _colour(facts, channel) for channel in channels}
    lasers.pop(None, None)
    for laser_id, colour in lasers.items():
        power = _measure("Power", colour.laser_mw, "mW")
        wavelength = _measure("Wavelength", colour.optics.excitation_nm or None, "nm")
        _add(instrument, "Laser", ID=laser_id, **power, **wavelength)
    if facts.detector:
        _add(instrument, "Detector", ID=f"Detector:{number}", Model=facts.detector)
    if facts.objective or facts.optics.na or facts.optics.refractive_index:
        model = facts.objective or None
        _add(instrument, "Objective", ID=f"Objective:{number}", Model=model, LensNA=facts.optics.na)
    return instrument


def _add_pixels(image: Element, series: Series, number: int, order: str) -> Element:
    if series.dtype.name not in _PIXEL_TYPES:
        raise FileError(
            f"OME-TIFF and OME-Zarr cannot hold the {series.dtype.name} values of {series.path}: "
            "end the result's name in .h5"
        )
    y_um, x_um = series.pixel_size_um or (None, None)
    return _add(
        image,
        "Pixels",
        ID=f"Pixels:{number}",
        DimensionOrder=order,
        Type=_PIXEL_TYPES[series.dtype.name],
        **{f"Size{axis}": length for axis, length in zip("TZCYX", series.shape, strict=True)},
        **_measure("PhysicalSizeX", x_um),
        **_measure("PhysicalSizeY", y_um),
        **_measure("PhysicalSizeZ", series.provenance.z_step_um),
        **_measure("TimeIncrement", _even_interval_s(series.provenance), "s"),
    )


def _even_interval_s(facts: Provenance) -> float | None:
    """The time from one time point to the next, if it is the same for every plane."""
    if facts.times_s is None or len(facts.times_s) < 2:
        return None
    intervals_s = np.diff(facts.times_s, axis=0)
    intervals_s = intervals_s[~np.isnan(intervals_s)]  # of blank planes
    if len(intervals_s) and np.allclose(intervals_s, intervals_s[0]):
        return float(intervals_s[0])
    return None


def _channel_rgbs(series: Series) -> Sequence[Rgb | None]:
    """Where no colour was stated and no wavelength is known, other programs choose their own."""
    facts, channels = series.provenance, range(series.shape.channel)
    if facts.stated_rgb:
        return written_rgbs(series)
    return [emission_rgb(facts.optics_of(channel).emission_nm) for channel in channels]


def _add_channel(
    pixels: Element, series: Series, number: int, channel: int, rgb: Rgb | None
) -> None:
    facts = series.provenance
    optics = facts.optics_of(channel)
    element = _add(
        pixels,
        "Channel",
        ID=f"Channel:{number}:{channel}",
        SamplesPerPixel=1,
        Name=series.channel_names[channel] if series.channel_names else None,
        # Red, green, blue and opacity are one signed number.
        Color=int.from_bytes(bytes([*rgb, 255]), "big", signed=True) if rgb else None,
        **_measure("ExcitationWavelength", optics.excitation_nm or None, "nm"),
        **_measure("EmissionWavelength", optics.emission_nm or None, "nm"),
    )
    if laser_id := _laser_id(facts, number, channel):
        _add(element, "LightSourceSettings", ID=laser_id)
    if facts.detector:
        _add(element, "DetectorSettings", ID=f"Detector:{number}")


def _planes_xml(series: Series) -> str:
    """As text, since a tree of several hundred thousand elements would take many seconds."""
    facts, shape = series.provenance, series.shape
    places = _places_xml(series)
    exposures = [_exposure(facts, channel) for channel in range(shape.channel)]
    if facts.times_s is None and not any(places + exposures):
        return ""
    times_s = np.full(shape.planes, np.nan) if facts.times_s is None else facts.times_s.round(9)
    indexes = itertools.product(*map(range, shape.planes))
    blank = series.blank.ravel().tolist()
    of_planes = zip(indexes, times_s.ravel().tolist(), blank, places, strict=True)
    planes = []
    for (time, z, channel), time_s, is_blank, place in of_planes:
        when = "" if math.isnan(time_s) else f' DeltaT="{time_s}"'
        when += "" if is_blank else exposures[channel]
        planes.append(f'<Plane TheC="{channel}" TheZ="{z}" TheT="{time}"{when}{place}/>')
    return "".join(planes)


def _places_xml(series: Series) -> list[str]:
    """The attributes that say where each plane lies, in the order (t, z, channel)."""
    places_um = plane_places_um(series) + np.array([0, *crop_offset_um(series)])
    # Most planes share their place with many, so each is put into words once, known by its bytes.
    as_bytes = places_um.reshape(-1, 3).view(f"V{3 * places_um.itemsize}").ravel().tolist()
    texts = {}
    for place in set(as_bytes):
        z_um, y_um, x_um = np.frombuffer(place).tolist()
        stage = _measure("PositionX", x_um) | _measure("PositionY", y_um)
        texts[place] = _attributes(stage | _measure("PositionZ", z_um))
    return [texts[place] for place in as_bytes]


def _exposure(facts: Provenance, channel: int) -> str:
    """Of all the frames that were summed into a plane. OME's unit is seconds unless it is named."""
    exposure_s = _colour(facts, channel).exposure_s
    return f' ExposureTime="{round(exposure_s * facts.summed_frames, 12)}"' if exposure_s else ""


def _attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{text}"' for name, text in values.items()).replace("µ", "&#181;")

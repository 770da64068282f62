"""OME-TIFFs of any program: one file or a set, in which each image is a position."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.recording import check_position
from acquisition.files.series import Series
from acquisition.files.stored_provenance import JSON_START, with_stored_provenance
from acquisition.files.tiff.chains import Chain, Page, cut_short
from acquisition.files.tiff.metadata import with_ome_metadata
from acquisition.files.tiff.ome_members import Members, header_of, uuid_of
from acquisition.files.tiff.own import stored_tables
from acquisition.files.tiff.plain import is_side_image, plain_stack
from acquisition.files.tiff.stacks import ABSENT, Stack

_MOST_CHECKED_AT_ONCE = 32  # in a larger set, a member is checked when it is read
_PAGES_PER_MEMBER = 2**32  # a page's number tells its member too
_UNUSABLE = "Its OME header {}, so only its own pages were read, without that header's facts."


class _Run(NamedTuple):
    """Pages that follow one another in one file."""

    uuid: str
    first_page: int
    first_plane: int
    pages: int | None  # None for all that the file has


class _Header(NamedTuple):
    """What all the positions of a file or set share."""

    root: Element
    members: Members
    held: list[int]  # the numbers of the images whose pixels are there
    warning: str = ""


def ome_stack(chain: Chain, position: int) -> Stack:
    """Of the positions whose pixels this file holds."""
    header = chain.once(_header_of_file)
    if header is None:
        return _own_pages(chain, position, "cannot be read, or is in a file that is missing")
    if header.members.own is None or not header.held:
        return _own_pages(chain, position, "does not say which images this file holds")
    check_position(chain.path, position, len(header.held))
    stack = _image_stack(chain, header.root, header.held[position], header.members)
    if stack is None:
        return _own_pages(chain, position, "does not fit its pages")
    return replace(stack, positions=len(header.held))


def ome_set_stack(chain: Chain, position: int, paths: Sequence[Path]) -> Stack | None:
    """Of all the positions in those files, or None unless the first one's header names them all."""
    header = chain.files.once(("set", chain.path), lambda: _header_of_set(chain, paths))
    if header is None:
        return None
    check_position(chain.path.parent, position, len(header.held))
    stack = _image_stack(chain, header.root, header.held[position], header.members)
    return stack and replace(stack, positions=len(header.held)).warned(header.warning)


def position_keys(chain: Chain) -> list[Hashable]:
    """Of the positions in this file. They are the same in the other files that hold those."""
    header = chain.once(_header_of_file)
    if header is None or header.members.own is None:
        return []
    images, members = _images(header.root), header.members
    return [
        (number, *((uuid, members.path(uuid)) for uuid in _uuids(images[number], members.own)))
        for number in header.held
    ]


def _header_of_file(chain: Chain) -> _Header | None:
    root = header_of(chain)
    if root is None:
        return None
    members = Members(chain, root, None)
    images = _images(root).items()
    held = [number for number, image in images if members.own in _uuids(image, members.own)]
    return _Header(root, members, held)


def _header_of_set(chain: Chain, paths: Sequence[Path]) -> _Header | None:
    root = header_of(chain)
    if root is None:
        return None
    members = Members(chain, root, paths)
    if members.own is None or len(members.names) < 2:
        return None
    if strangers := set(paths) - {members.path(uuid) for uuid in members.names}:
        raise FileError(
            f"{min(strangers)} is not of the same OME set as {chain.path.name}: "
            "open one file of the set, or use batch for many files"
        )
    uuids = {number: _uuids(image, members.own) for number, image in _images(root).items()}
    held = [number for number, each in uuids.items() if any(map(members.find, each))]
    gone = [uuid for each in uuids.keys() - held for uuid in uuids[each]]
    if not gone:
        return _Header(root, members, held)
    count = f"Only {len(held)} of its {len(uuids)} positions are there."
    return _Header(root, members, held, f"{count} {members.lack_warning(gone)}")


def _own_pages(chain: Chain, position: int, cause: str) -> Stack:
    return plain_stack(chain, position).warned(_UNUSABLE.format(cause))


def _images(root: Element) -> dict[int, Element]:
    images = dict(enumerate(root.findall("{*}Image")))
    kept = {n: image for n, image in images.items() if not is_side_image(image.get("Name", ""))}
    return kept or images


def _uuids(image: Element, own: str | None) -> list[str]:
    named = [uuid_of(each) for each in image.iterfind("{*}Pixels/{*}TiffData/{*}UUID")]
    has_pixels = image.find("{*}Pixels/{*}TiffData") is not None
    return list(dict.fromkeys(named)) or ([own or ""] if has_pixels else [])


def _image_stack(chain: Chain, root: Element, number: int, members: Members) -> Stack | None:
    images = root.findall("{*}Image")
    pixels = images[number].findall("{*}Pixels")[0]
    description = images[number].findtext("{*}Description", "")
    axes = pixels.get("DimensionOrder", "XYCZT")[:1:-1]
    sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in "TZCYX"}
    channel = pixels.find("{*}Channel")
    samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    if channel is None:
        samples = chain.first.samplesperpixel
    sizes["C"] = max(sizes["C"] // samples, 1)
    runs = _runs(pixels, {axis: sizes[axis] for axis in axes}, members.own or "")
    chain.expected_pages = math.prod(sizes[axis] for axis in axes) * len(images)
    chain.is_uniform = len(images) == 1 and chain.first.imagewidth == sizes["X"]
    counts, cut = _page_counts(runs, members)
    is_cut = bool(cut)
    uuids = list(counts)
    numbers = _numbers(runs, counts, [sizes[axis] for axis in axes], axes.index("T"))
    if numbers.max() == ABSENT:
        if is_cut:
            raise cut_short(chain.path)
        raise FileError(f"{chain.path} holds no frame of its image {number}")
    is_ours = description.startswith(JSON_START)
    lacks_pages = numbers.min() == ABSENT or numbers.shape[axes.index("T")] < sizes["T"]
    # A file that was saved in one go lists its second page only after all its pixels.
    if is_cut and lacks_pages and (is_ours or max(counts.values()) < 2):
        raise cut_short(chain.path)

    def stored_page(page_number: int) -> Page:
        member, index = divmod(page_number, _PAGES_PER_MEMBER)
        holder = members.get(uuids[member])
        if index and index >= holder.extent.pages:
            raise cut_short(holder.path)
        return holder.page(index)

    key = stored_page(int(numbers[numbers > ABSENT][0])).keyframe
    assert key
    if key.dtype is None or (key.imagelength, key.imagewidth) != (sizes["Y"], sizes["X"]):
        return None

    def page(page_number: int) -> Page:
        found = stored_page(page_number)
        if found.keyframe is not key and (found.shape, found.dtype) != (key.shape, key.dtype):
            name = found.parent.filehandle.path
            raise FileError(f"{name} holds an image of another size or type than its header says")
        return found

    def describe(series: Series) -> Series:
        series = with_ome_metadata(series, root, number)
        if is_ours:
            return with_stored_provenance(series, description, stored_tables(chain.file)(number))
        return series

    gone = [uuid for uuid, count in counts.items() if not count]
    lacking = [*gone, *cut] if lacks_pages and len(counts) > 1 else gone
    ending = Status.INCOMPLETE if gone else Status.INTERRUPTED if is_cut and lacks_pages else None
    return Stack(
        format="OME-TIFF",
        axes=axes + key.axes,
        numbers=numbers,
        page_shape=key.shape,
        dtype=key.dtype,
        page=page,
        describe=describe,
        position_name=_position_name(images[number], is_alone=len(images) == 1),
        planned_times=sizes["T"],
        ending=ending,
        warnings=(members.lack_warning(lacking), _modulo_warning(root)),
        is_ours=is_ours,
    )


def _runs(pixels: Element, sizes: dict[str, int], own: str) -> list[_Run]:
    runs = []
    for data in pixels.iterfind("{*}TiffData"):
        plane = 0
        for axis, size in sizes.items():
            index = int(data.get(f"First{axis}", 0))
            if not 0 <= index < size:  # left behind by a program that cropped the stack
                break
            plane = plane * size + index
        else:
            pages = int(data.get("PlaneCount", data.get("NumPlanes", "IFD" in data.attrib)))
            uuid = uuid_of(data[0]) if len(data) else own
            runs.append(_Run(uuid, int(data.get("IFD", 0)), plane, pages or None))
    return runs


def _page_counts(runs: list[_Run], members: Members) -> tuple[dict[str, int], list[str]]:
    """Of each member, 0 if it is missing, and which are cut short."""
    counts: dict[str, int] = {}
    for run in runs:
        counts[run.uuid] = max(counts.get(run.uuid, 0), run.first_page + (run.pages or 0))
    counts = {uuid: count if members.path(uuid) else 0 for uuid, count in counts.items()}
    there = [uuid for uuid in counts if members.path(uuid)]
    is_counted = all(run.pages for run in runs)
    if len(there) > _MOST_CHECKED_AT_ONCE and is_counted and members.find(there[-1]):
        there = there[-1:]
    cut = []
    for uuid in there:
        member = members.find(uuid)
        counts[uuid] = member.extent.pages if member else 0
        if member and member.extent.is_cut:
            cut.append(uuid)
    return counts, cut


def _numbers(
    runs: list[_Run], counts: dict[str, int], shape: list[int], time_axis: int
) -> np.typing.NDArray[np.int64]:
    """Up to the last time point that has a page, however many more were planned."""
    bases = {uuid: member * _PAGES_PER_MEMBER for member, uuid in enumerate(counts)}
    planes: list[int] = []
    pages: list[int] = []
    for run in runs:
        held = min(counts[run.uuid] - run.first_page, math.prod(shape) - run.first_plane)
        held = min(held, run.pages or held)
        first = bases[run.uuid] + run.first_page
        planes += range(run.first_plane, run.first_plane + held)
        pages += range(first, first + held)
    places = np.unravel_index(np.array(planes, np.int64), shape)
    shape[time_axis] = int(places[time_axis].max(initial=0)) + 1
    numbers = np.full(shape, ABSENT, np.int64)
    numbers[places] = pages
    return numbers


def _position_name(image: Element, *, is_alone: bool) -> str:
    label = image.find("{*}StageLabel")
    if label is not None and label.get("Name"):
        return label.attrib["Name"]
    return "" if is_alone else image.get("Name", "")


def _modulo_warning(root: Element) -> str:
    along = root.find("{*}StructuredAnnotations//{*}Modulo/*")
    if along is None:
        return ""
    kind = along.get("Type", "other")
    return f"Its {along.tag[-1]} axis also counts a further axis ({kind}), which was not split off."

"""PNG and MP4 files, which carry a record of what they show."""

import json
import os
from collections.abc import Iterable, Mapping
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from acquisition.files.hdf5 import storable
from app.documents import FIGURE_KEY, VIDEO_KEY
from app.jobs.figure.sizing import Size
from reconstruction.display.colours import Rgb

_PNG_EFFORT = 2  # of 9. More takes several times as long, for a tenth less
X264 = {
    "preset": "superfast",  # the next takes half as long again, for a tenth less
    "crf": "17",  # at which the loss can hardly be seen
    "profile": "high",
    # Large frames of noise would otherwise come faster than a laptop can decode them.
    "maxrate": "80M",
    "bufsize": "160M",
}
_KEY_FRAME_EVERY_S = 2  # so that a player can seek
_RATE_DENOMINATOR = 1001


def write_png(path: Path, picture: Rgb, description: str, record: Mapping[str, Any]) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", _software())
    text.add_itxt("Description", storable(description))
    text.add_itxt(FIGURE_KEY, json.dumps(record))
    Image.fromarray(picture).save(path, "PNG", pnginfo=text, compress_level=_PNG_EFFORT)


def write_mp4(
    path: Path,
    pictures: Iterable[Rgb],
    size: Size,
    fps: float,
    description: str,
    record: Mapping[str, Any],
) -> None:
    """As H.264 in 4:2:0 with its index first, which is what browsers and slides can play."""
    import av  # slow to import
    from av.video import reformatter as colours

    rows, columns = (side + side % 2 for side in size)
    rate = Fraction(fps).limit_denominator(_RATE_DENOMINATOR)
    # FFmpeg would take the start of a relative name with a colon for a protocol.
    name = str(path.absolute())
    with av.open(name, "w", format="mp4", container_options={"movflags": "+faststart"}) as file:
        file.metadata["comment"] = storable(description)
        file.metadata["encoding_tool"] = _software()
        file.metadata[VIDEO_KEY] = json.dumps(record)
        stream = file.add_stream("libx264", rate, options=dict(X264))
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = rows, columns, "yuv420p"
        codec.gop_size = round(_KEY_FRAME_EVERY_S * fps)
        codec.thread_type = "FRAME"  # so that it encodes while the next picture is painted
        codec.thread_count = max((os.cpu_count() or 1) // 2, 2)  # a recording may be running
        # Players guess otherwise. With sRGB's curve, the greys are those of a PNG.
        codec.colorspace = colours.Colorspace.ITU709
        codec.color_range = colours.ColorRange.MPEG
        codec.color_primaries = colours.ColorPrimaries.BT709
        codec.color_trc = colours.ColorTrc.IEC61966_2_1
        converter = colours.VideoReformatter()
        for number, picture in enumerate(pictures):
            if (rows, columns) != size:
                picture = np.pad(picture, ((0, rows - size[0]), (0, columns - size[1]), (0, 0)))
            frame = converter.reformat(
                av.VideoFrame.from_numpy_buffer(picture, "rgb24"),
                format="yuv420p",
                dst_colorspace=colours.Colorspace.ITU709,
                dst_color_range=colours.ColorRange.MPEG,
                interpolation=colours.Interpolation.AREA | colours.Interpolation.ACCURATE_RND,
                threads=1,
            )
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def _software() -> str:
    return f"Photonloom {version('photonloom')}"

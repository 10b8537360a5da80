"""Which pixels of two figures differ, and the copies of both that a page may show."""

import base64
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from mlperf_harness.formats.contents import Figures, Place
from mlperf_harness.formats.limits import MIB
from mlperf_harness.results.contents.pieces import PIXELS, LimitError, require
from mlperf_harness.results.contents.texts import percent

_SHOWN_SIDE = 1000  # pixels
_SHOWN_SVG_BYTES = 2 * MIB
_MARK = (214, 0, 96)
_POINTS = {b"pt": 4 / 3, b"in": 96, b"cm": 96 / 2.54, b"mm": 96 / 25.4}
Image.MAX_IMAGE_PIXELS = None  # `_open` has a lower limit, which it names


def _open(data: bytes | memoryview) -> Image.Image:
    picture: Image.Image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG"))
    if picture.width * picture.height > PIXELS:
        raise LimitError(f"it has more than the limit of {PIXELS:,} pixels")
    if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    return picture.convert("RGBA")


def _gaps(first: Image.Image, second: Image.Image) -> NDArray[Any]:
    """How far each pixel's channels are apart, at most."""
    red, green, blue, alpha = ImageChops.difference(first, second).split()
    return np.asarray(ImageChops.lighter(ImageChops.lighter(red, green), ImageChops.lighter(blue, alpha)))


def pixels(first: bytes | memoryview, second: bytes | memoryview) -> Iterator[Place]:
    theirs, ours = _open(first), _open(second)
    if theirs.size != ours.size:
        how = f"{theirs.width} x {theirs.height} pixels, then {ours.width} x {ours.height}"
        yield Place(where="the size", how=how)
        return
    gaps = _gaps(theirs, ours)
    if not (box := Image.fromarray(gaps).getbbox()):
        how = "no pixel differs at 8 bits a channel, but the files differ in more than known metadata"
        yield Place(where="the pixels", how=how, share=0)
        return
    count, largest = int(np.count_nonzero(gaps)), int(gaps.max())
    how = (
        f"{count:,} of {gaps.size:,} differ ({percent(count / gaps.size)}), by at most {largest} of 255,"
        f" between ({box[0]}, {box[1]}) and ({box[2] - 1}, {box[3] - 1})"
    )
    yield Place(where="the pixels", how=how, share=count / gaps.size, largest=largest)


def embedded_pixels(first: str, second: str) -> Iterator[Place]:
    return pixels(base64.b64decode(first), base64.b64decode(second))


def _address(kind: str, data: bytes | memoryview) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _shown(picture: Image.Image) -> str:
    """The picture, encoded afresh, so that a browser gets none of a stranger's bytes."""
    file = io.BytesIO()
    picture.info.clear()
    picture.save(file, "PNG")
    return _address("png", file.getvalue())


def raster_figures(first: memoryview, second: memoryview) -> Figures:
    return side_by_side(_open(first), _open(second))


def side_by_side(*pictures: Image.Image) -> Figures:
    """Two RGBA pictures at one size, and a third that marks where they differ."""
    size = max(picture.width for picture in pictures), max(picture.height for picture in pictures)
    if size[0] * size[1] > PIXELS:
        raise LimitError(f"together they span more than the limit of {PIXELS:,} pixels")
    theirs, ours = (picture.crop((0, 0, *size)) for picture in pictures)
    factor = -(-max(size) // _SHOWN_SIDE)
    # One changed pixel must still show after shrinking, so the mask is shrunk as floats.
    mask = Image.fromarray((_gaps(theirs, ours) > 0).astype(np.float32)).reduce(factor)
    theirs, ours = (
        Image.alpha_composite(Image.new("RGBA", mask.size, "white"), picture.reduce(factor)).convert("RGB")
        for picture in (theirs, ours)
    )
    marked = theirs.convert("L").point(lambda grey: 200 + grey * 55 // 255).convert("RGB")
    marked.paste(_MARK, mask=Image.fromarray(np.asarray(mask) > 0))
    return Figures(original=_shown(theirs), rerun=_shown(ours), difference=_shown(marked))


def svg_figures(first: memoryview, second: memoryview) -> Figures:
    if max(len(first), len(second)) > _SHOWN_SVG_BYTES:
        raise LimitError(f"a page shows no SVG past the limit of {_SHOWN_SVG_BYTES // MIB} MiB")
    sizes = [_svg_size(bytes(data)) for data in (first, second)]
    width, height = map(max, *sizes)
    # A browser runs and loads nothing for an SVG that is an image. Ours keeps it one in a tab of its own.
    theirs, ours = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height:g}">'
        f'<rect width="100%" height="100%" fill="white"/>'
        f'<image width="{size[0]:g}" height="{size[1]:g}" href="{_address("svg+xml", data)}"/></svg>'
        for data, size in zip((first, second), sizes, strict=True)
    )
    return Figures(original=_address("svg+xml", theirs.encode()), rerun=_address("svg+xml", ours.encode()))


def _svg_size(data: bytes) -> tuple[float, float]:
    require(b"<!ENTITY" not in data)  # entities can grow without bound
    root = data[data.index(b"<svg") :].partition(b">")[0]
    number = rb"(\d{1,6}(?:\.\d+)?)"
    box = re.search(rb"\sviewBox=[\"'][-\d.]+[ ,]+[-\d.]+[ ,]+%b[ ,]+%b" % (number, number), root)
    size = [float(side) for side in box.groups()] if box else [300.0, 150.0]  # a browser's default
    for index, side in enumerate((b"width", b"height")):
        if stated := re.search(rb"\s%b=[\"']%b([a-z]*)[\"']" % (side, number), root):
            size[index] = float(stated[1]) * _POINTS.get(stated[2], 1)
    return max(size[0], size[1] / 10, 1), max(size[1], 1)

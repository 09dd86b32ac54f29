"""Inputs and messages as people want to see them: images as images, and in a list the part that differs."""

import base64
import bisect
import re
from collections.abc import Mapping
from functools import cached_property
from urllib.parse import urlsplit

from rapidfuzz.distance import Prefix

from ..._util.secrets import mask
from ..._util.values import encodable
from ...model.caseset import CaseSet
from ...model.message_reader import find_messages
from ...model.messages import is_chat, last_text
from .replies import Image
from .texts import Cutter, line, name, whole

_DATA = re.compile(r"data:image/(?:png|jpe?g|gif|webp|avif|bmp|svg\+xml);base64,[A-Za-z0-9+/]+=*")
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif"}
_IMAGE_PARTS = ("image_url", "input_image", "image")
_MAX_DEPTH, _MAX_IMAGES = 8, 20
_IMAGE_ROOM = 250  # how many times as long as a text the images of a value may be together
_SAMPLE, _LONG_PREFIX, _CONTEXT = 200, 50, 30


def without_images(value: object, found: list[str], depth: int = 0) -> object:
    """Return a value with `[image 1]` in place of each image, and add the images' addresses to `found`."""

    def placeholder(address: str) -> str:
        found.append(address)
        return f"[image {len(found)}]"

    if isinstance(value, str):
        return _DATA.sub(lambda match: placeholder(match[0]), value) if "data:image/" in value else value
    if address := _address(value):
        return (
            {"type": "text", "text": placeholder(address)}
            if isinstance(value, Mapping)
            else placeholder(address)
        )
    if depth < _MAX_DEPTH and type(value) is dict:
        return {key: without_images(item, found, depth + 1) for key, item in value.items()}
    if depth < _MAX_DEPTH and type(value) is list:
        return [without_images(item, found, depth + 1) for item in value]
    return value


def _address(value: object) -> str | None:
    """Return the address of an image: a message's part in any provider's form, bytes, or Pillow's."""
    if isinstance(value, bytes):
        kind = next((kind for start, kind in _SIGNATURES.items() if value.startswith(start)), None)
        return kind and f"data:image/{kind};base64,{base64.b64encode(value).decode()}"
    if type(value) is not dict:
        pillow = type(value).__module__.startswith("PIL.") and getattr(value, "_repr_png_", None)
        return _address(pillow()) if callable(pillow) else None
    inline = value.get("inline_data") or value.get("inlineData")
    if not inline and not (isinstance(value.get("type"), str) and value["type"] in _IMAGE_PARTS):
        return None
    source = inline or value.get("image_url") or value.get("source") or value.get("image") or value
    if isinstance(source, dict):
        kind = next(filter(None, map(source.get, ("media_type", "mime_type", "mimeType"))), None)
        data = source.get("data") or source.get("base64")
        source = f"data:{kind};base64,{data}" if isinstance(data, str) else data or source.get("url")
    if isinstance(source, str):
        return source if _DATA.fullmatch(source) or source.startswith(("https://", "http://")) else None
    return _address(source) if isinstance(source, bytes) else None


def images_of(addresses: list[str], cutter: Cutter) -> list[Image]:
    """Return as many images as there is room for. One at a remote address is only a link."""
    images: list[Image] = []
    room = cutter.limit * _IMAGE_ROOM
    for number, address in enumerate(cutter.first(addresses, _MAX_IMAGES), 1):
        if not address.startswith("data:"):
            link = mask(encodable(address))
            images.append({"label": f"image {number}, at {name(_host(link))}", "data": None, "link": link})
            continue
        room -= len(address)
        cutter.cut |= room < 0
        images.append({"label": f"image {number}", "data": address if room >= 0 else None, "link": None})
    return images


def _host(address: str) -> str | None:
    try:
        return urlsplit(address).hostname
    except ValueError:
        return None


class Previews:
    """One line for each input. Instructions and examples that it shares with other cases are skipped."""

    def __init__(self, cases: CaseSet) -> None:
        self._inputs = cases.inputs

    @cached_property
    def _sample(self) -> list[str]:
        return sorted(set(map(_question, self._inputs[:: max(1, len(self._inputs) // _SAMPLE)])))

    def line(self, value: object, row: int) -> str:
        """Return the line for an input of the case at `row`."""
        if value is None or len(text := _question(value)) <= _LONG_PREFIX + _CONTEXT:
            return line(None if value is None else text)
        at = bisect.bisect_left(self._sample, text)
        near = [
            *self._sample[max(0, at - 1) : at + 2],
            *map(_question, self._inputs[max(0, row - 1) : row + 2]),
        ]
        shared = max((Prefix.similarity(text, other) for other in near if other != text), default=0)
        if shared <= _LONG_PREFIX:
            return line(text)
        before = text[shared - _CONTEXT : shared]
        start = before.rfind("\n") + 1 or before.find(" ") + 1
        return f"…{line(text[shared - _CONTEXT + start :].strip() or text[-_LONG_PREFIX:])}"


def _question(value: object) -> str:
    """Return an input as masked text. Of chat messages, that is the last thing that the user says."""
    value = without_images(value, [])
    return whole((is_chat(value) and last_text(find_messages(value, "user"), "user")) or value)

"""The JSON members of a zip archive, also where they are compressed with Zstandard."""

import io
import struct
import zipfile
import zlib
from compression import zstd
from pathlib import Path
from typing import Any

from ..._util.errors import InputError, error_line
from ..._util.values import quote
from ..formats.files import MAX_BYTES, MAX_UNPACKED_BYTES
from ..formats.json import parse_json

_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of the name and of the extra field
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
    struct.error,
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
)


class Archive:
    """A zip file. Of members with one name, the last holds.

    Raises:
        InputError: If it is damaged, or would unpack to more than the limit.
    """

    def __init__(self, file: Path, name: str) -> None:
        self._file, self._name = file, name
        try:
            with zipfile.ZipFile(file) as listing:
                self.members = {member.filename: member for member in listing.infolist()}
        except _DAMAGED as error:
            raise InputError(f"{name}: this is damaged, or no .eval log ({error_line(error)}).") from error
        sizes = [member.file_size for member in self.members.values()]
        for size, limit in ((sum(sizes), MAX_UNPACKED_BYTES), (max(sizes, default=0), MAX_BYTES)):
            if size > limit:
                raise InputError(f"{name}: it unpacks to {size:,} bytes, and the limit is {limit:,}.")

    def read_json(self, member: str) -> Any:
        """Return the value in a member."""
        place = f"{self._name}, {quote(member)}"
        try:
            text = self._unpacked(self.members[member]).decode()
        except _DAMAGED as error:
            raise InputError(f"{place}: this part is damaged ({error_line(error)}).") from error
        return parse_json(text, place)

    def _unpacked(self, member: zipfile.ZipInfo) -> bytes:
        """No more is unpacked than the member's stated size, which was checked against the limit."""
        with self._file.open("rb") as file:
            file.seek(member.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            content = file.read(min(member.compress_size, MAX_BYTES))
        if member.compress_type == zipfile.ZIP_ZSTANDARD:  # zipfile would stop after the first of its frames
            content = zstd.ZstdFile(io.BytesIO(content)).read(member.file_size + 1)
        elif member.compress_type == zipfile.ZIP_DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.file_size + 1)
        elif member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"compression method {member.compress_type} is not supported")
        if len(content) != member.file_size or zlib.crc32(content) != member.CRC:
            raise ValueError("its size or checksum is not as stated")
        return content

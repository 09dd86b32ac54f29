"""An HTTP request, whichever library sends it, and the credentials in it that must never be kept."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl

from ..._util.errors import hide_in_errors, mask_error
from ..usage import Json

_HEADERS_THAT_MATTER = ("anthropic-beta", "anthropic-version", "openai-beta")
_CREDENTIAL_NAME = re.compile(r"(?i)auth|key$|token$|secret|cookie|password|signature|^sig$|^headers$")
_SHORTEST_CREDENTIAL = 8
_PLACEHOLDERS = ("lm-studio", "not-needed", "anything", "placeholder")  # what local servers are given
_USER_INFO = re.compile(r"(?<=://)[^/\s@'\"]+@")
_QUERY = re.compile(r"(://[^\s?'\"]+)\?[^\s'\"]+")


class Request(NamedTuple):
    """What is read of a request.

    Attributes:
        port: None for the scheme's usual one.
        target: The path and query, as they are sent.
        content: None for a body that is streamed, and so cannot be read.
    """

    scheme: str
    host: str
    port: int | None
    path: str
    target: str
    password: str
    headers: Mapping[str, str]
    content: bytes | None

    @property
    def endpoint(self) -> str:
        """The URL without user info or query."""
        return f"{self.scheme}://{self.host}{'' if self.port is None else f':{self.port}'}{self.path}"

    def digest(self, body: Json) -> str:
        """Return a digest of the endpoint and content, whatever the order of the keys or the API key."""
        path, _, query = self.target.partition("?")
        kept = "&".join(pair for pair in query.split("&") if not _CREDENTIAL_NAME.search(pair.split("=")[0]))
        headers = [self.headers.get(name) for name in _HEADERS_THAT_MATTER]
        plain = [self.scheme, self.host, self.port, f"{path}?{kept}" if kept else path, headers, body]
        return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()

    def credentials(self, body: Json) -> set[str]:
        """Return the credentials in the headers, the URL and the body's descriptions of MCP servers."""
        query = dict(parse_qsl(self.target.partition("?")[2]))
        lists = [body.get("tools"), body.get("mcp_servers")]
        servers = [each for listed in lists if type(listed) is list for each in listed if type(each) is dict]
        found = [
            self.password,
            *(value for held in (self.headers, query, *servers) for value in _named(held)),
        ]
        bare = {value.rpartition(" ")[2] for value in found}  # without `Bearer`
        return {value for value in bare if len(value) >= _SHORTEST_CREDENTIAL and value not in _PLACEHOLDERS}

    def without_credentials(self, text: str, body: Json) -> str:
        """Return an error's text without this request's credentials, or any URL's user info and query."""
        self.note_echoed(text, body)
        return mask_error(_QUERY.sub(r"\1", _USER_INFO.sub("", text)))

    def note_echoed(self, text: str, body: Json) -> None:
        """Keep the credentials that an error quotes out of all errors: an SDK's exception repeats it."""
        hide_in_errors(credential for credential in self.credentials(body) if credential in text)


def _named(fields: Mapping[str, object]) -> Iterator[str]:
    for name, value in fields.items():
        if _CREDENTIAL_NAME.search(name):
            values = value.values() if isinstance(value, dict) else [value]
            yield from (each for each in values if isinstance(each, str) and each != "application/json")

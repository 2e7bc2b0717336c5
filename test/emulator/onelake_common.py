"""What OneLake's reads and writes share: its two hosts, its errors and its file properties."""

from __future__ import annotations

import os
from dataclasses import dataclass
from email.utils import formatdate
from enum import Enum
from functools import lru_cache
from xml.sax.saxutils import escape

from emulator import tokens
from emulator.catalog import Lakehouse
from emulator.web import Refusal, Response, json_response


class Host(Enum):
    """libcurl resolves these names to loopback by itself, without asking DNS."""

    DFS = "onelake.dfs.localhost"
    BLOB = "onelake.blob.localhost"


@dataclass(frozen=True)
class Location:
    """What a request names. It need not exist."""

    host: Host
    lakehouse: Lakehouse
    path: str
    """Relative to the lakehouse."""
    file: str


def refusal(status: int, code: str, message: str, host: Host = Host.DFS) -> Refusal:
    """The storage behind the Blob host words its errors in XML. All others are JSON."""
    request_id = tokens.new_id()
    message = f"{message}\nRequestId:{request_id}"
    headers = {"x-ms-error-code": code, "x-ms-request-id": request_id}
    if host is Host.DFS:
        body = {"error": {"code": code, "message": message}}
        return Refusal(json_response(body, status, headers))
    xml = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    return Refusal(Response(status, headers | {"Content-Type": "application/xml"}, xml.encode()))


def not_found(host: Host) -> Refusal:
    code = "PathNotFound" if host is Host.DFS else "BlobNotFound"
    return refusal(404, code, "The specified path does not exist.", host)


def invalid_parameter(name: str) -> Refusal:
    return refusal(400, "InvalidQueryParameterValue", f"The value of {name} is invalid.")


@lru_cache(maxsize=4096)
def http_date(seconds: int) -> str:
    return formatdate(seconds, usegmt=True)


def etag(status: os.stat_result) -> str:
    return f"0x{status.st_mtime_ns + status.st_size:X}"


def version_headers(status: os.stat_result) -> dict[str, str]:
    return {"ETag": f'"{etag(status)}"', "Last-Modified": http_date(int(status.st_mtime))}


def check_if_match(headers: dict[str, str], status: os.stat_result, host: Host) -> None:
    if headers.get("if-match", "*").strip('"') not in ("*", etag(status)):
        raise refusal(412, "ConditionNotMet", "The condition specified is not met.", host)

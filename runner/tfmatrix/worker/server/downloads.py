"""Have the controller fetch what a case downloads through urllib, as `get_file` does. A cell may have no network."""

from __future__ import annotations

import email.message
import functools
import os
import signal
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
import urllib.response
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..shared import wire
from ..shared.messages import Cause, Delivery, Download, Failure, KerasFile
from .folders import JobFolders

_SECONDS_BETWEEN_LOOKS = 0.02
_KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow")
_OWN_HEADERS = ("host", "connection", "proxy-authorization")  # the controller's connection has its own


def give_keras_a_home(home: Path) -> None:
    """Without one of its own, a job could find a file that another has half written."""
    folder = home / ".keras"
    folder.mkdir(exist_ok=True)
    os.environ["KERAS_HOME"] = str(folder)

    config = sys.modules.get("keras.src.backend.config")  # Keras 3 has read the variable already
    if config is not None:
        vars(config)["_KERAS_DIR"] = str(folder)


def _variables_of_get_file() -> Mapping[str, Any] | None:
    """Look for a call of `get_file` on the stack. Keras's modules each hold that function, so no hook gets them all."""
    frame = sys._getframe().f_back
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "get_file" and package in _KERAS_PACKAGES:
            return frame.f_locals
        frame = frame.f_back
    return None


def _keras_file(variables: Mapping[str, Any]) -> KerasFile:
    name = os.path.basename(variables.get("download_target") or variables.get("fpath") or "")
    names = [name]
    if variables.get("untar") or variables.get("extract"):  # Keras 2 and 3 call the same archive by other names
        stem = name
        for ending in ("_archive", ".tar.gz"):
            if stem.endswith(ending):
                stem = stem[: -len(ending)]
        names += [stem, f"{stem}.tar.gz", f"{stem}_archive", f"{stem}.tar.gz_archive"]

    return KerasFile(
        folder=str(variables.get("cache_subdir") or ""),
        names=list(dict.fromkeys(names)),
        hash=str(variables.get("file_hash") or ""),
        is_forced=bool(variables.get("force_download")),
    )


def _without_secrets(url: str) -> str:
    parts = urllib.parse.urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Downloads:
    """`takes_any` says whether to fetch for all callers, and not only for `get_file`."""

    def __init__(self, folders: JobFolders, takes_any: bool) -> None:
        self.failure: Failure | None = None  # of the last download, if that failed
        self._folders = folders
        self._takes_any = takes_any
        self._main_loop = os.getppid()

    def take_over(self) -> None:
        for name, method in {"HTTPHandler": "http_open", "HTTPSHandler": "https_open"}.items():
            handler = getattr(urllib.request, name, None)  # a Python without ssl lacks the second
            if handler is not None:
                setattr(handler, method, self._in_place_of(getattr(handler, method)))

    def _in_place_of(self, original: Any) -> Any:
        def open_url(handler: Any, request: urllib.request.Request) -> Any:
            return self._open(request, functools.partial(original, handler, request))

        return open_url

    def _open(self, request: urllib.request.Request, open_directly: Any) -> Any:
        variables = _variables_of_get_file()
        if request.get_method() != "GET" or not (variables or self._takes_any):
            return open_directly()

        url = request.full_url
        headers = {name: value for name, value in request.header_items() if name.lower() not in _OWN_HEADERS}
        delivery = self._ask(url, headers, _keras_file(variables) if variables else None)

        self.failure = None
        if delivery.blob:
            return self._response(url, delivery)

        detail = f"{_without_secrets(url)} could not be downloaded: {delivery.reason}; mend that and run again"
        failure = Failure(Cause.NO_DATA, detail)
        try:
            if delivery.status:
                raise urllib.error.HTTPError(url, delivery.status, delivery.reason, email.message.Message(), None)
            return open_directly()  # this host may reach what the controller cannot
        except OSError:
            self.failure = failure
            raise

    def _ask(self, url: str, headers: dict[str, str], keras_file: KerasFile | None) -> Delivery:
        name = uuid.uuid4().hex  # several threads or forks may ask at once
        partial = self._folders.private / name
        partial.write_bytes(wire.encode(Download(self._folders.number, name, url, headers, keras_file)))
        partial.rename(self._folders.wanted / name)
        os.kill(self._main_loop, signal.SIGCHLD)  # wakes it

        answer = self._folders.delivered / name
        while not answer.exists():
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return wire.decode(answer.read_bytes())

    def _response(self, url: str, delivery: Delivery) -> Any:
        path = self._folders.blobs / delivery.blob
        headers = email.message.Message()
        headers["Content-Length"] = str(path.stat().st_size)
        for name, value in delivery.headers.items():
            headers[name] = value

        response = urllib.response.addinfourl(path.open("rb"), headers, url, code=200)
        vars(response).update(msg="OK", reason="OK", getheader=headers.get)
        return response

"""Talking to the archive: credentials, retries and errors."""

import base64
import getpass
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from ..core.errors import RequestError

SERVER = "https://hsc-release.mtk.nao.ac.jp"
MAX_CONNECTIONS = 4

_USER, _PASSWORD = "HSC_SSP_CAS_USERNAME", "HSC_SSP_CAS_PASSWORD"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_TRIES = 5
_TIMEOUT = httpx.Timeout(3600, connect=60)

Result = TypeVar("Result")


class TransientError(Exception):
    """A failure that may not happen again."""


@dataclass(frozen=True, kw_only=True)
class Archive:
    """Where the archive is, and whose account to use.

    Attributes:
        user: By default ``HSC_SSP_CAS_USERNAME`` in the environment, or else the answer to a prompt.
        password: By default ``HSC_SSP_CAS_PASSWORD``, or else the answer to a prompt.
        server: The only address that is ever contacted.
        pause_seconds: The wait before the first retry. It doubles for each further one.
    """

    user: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    server: str = SERVER
    pause_seconds: float = 30.0


class Session:
    """A signed-in client, which threads may share."""

    def __init__(self, archive: Archive) -> None:
        url = _checked_url(archive.server)
        self.pause_seconds = archive.pause_seconds
        self._user = archive.user or os.environ.get(_USER) or _ask(input, "user name", _USER)
        self._password = (
            archive.password or os.environ.get(_PASSWORD) or _ask(getpass.getpass, "password", _PASSWORD)
        )
        # A redirect, or a proxy for plain HTTP, would show the password to another host.
        self._client = httpx.Client(
            base_url=url,
            follow_redirects=False,
            trust_env=url.scheme == "https",
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=MAX_CONNECTIONS),
        )

    def close(self) -> None:
        self._client.close()

    def call(
        self, action: str, timeout: Any = _TIMEOUT, **fields: Any
    ) -> AbstractContextManager[httpx.Response]:
        """Yield the streamed reply of the SQL service."""
        credential = {"account_name": self._user, "password": self._password}
        body = {"credential": credential, "clientVersion": 20190514.1, **fields}
        return self._post(f"datasearch/api/catalog_jobs/{action}", json=body, timeout=timeout)

    def upload(self, path: str, listing: str) -> AbstractContextManager[httpx.Response]:
        """Yield the streamed reply of an image service to a list of requests."""
        files = {"list": ("list.txt", listing.encode())}
        return self._post(path, files=files, auth=(self._user, self._password))

    def retrying(self, attempt: Callable[[int], Result]) -> Result:
        """Call `attempt` with the number of failures so far, until it succeeds."""
        for failures in range(_TRIES):
            if failures:
                time.sleep(self.pause_seconds * 2 ** (failures - 1))
            try:
                return attempt(failures)
            except (TransientError, httpx.RequestError) as error:
                reason = self.quoted(str(error) or type(error).__name__)
        raise RequestError(
            f"The archive failed {_TRIES} times in a row ({reason}). Repeat the command later."
        )

    def quoted(self, text: str) -> str:
        """Return the server's words as one line, without the credentials if it repeats them."""
        token = base64.b64encode(f"{self._user}:{self._password}".encode()).decode()
        for secret in (token, json.dumps(self._password)[1:-1], self._password):
            text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:500]

    @contextmanager
    def _post(self, path: str, **content: Any) -> Iterator[httpx.Response]:
        with self._client.stream("POST", path, **content) as response:
            status = response.status_code
            if status in (401, 403):
                raise RequestError(f"The archive refused the credentials. Check {_USER} and {_PASSWORD}.")
            if status >= 500 or status in (408, 429):
                raise TransientError(f"HTTP {status}")
            if 300 <= status < 400:
                raise RequestError(
                    "The archive redirects elsewhere. If it has moved, give its address as `server`."
                )
            if status != 200:
                reason = self.quoted(response.read().decode(errors="replace"))
                raise RequestError(f"The archive rejected the request (HTTP {status}): {reason}")
            yield response


def _checked_url(server: str) -> httpx.URL:
    try:
        url = httpx.URL(server)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise RequestError(f"`server` must not hold credentials. Set {_USER} and {_PASSWORD}.")
    if not (url.scheme == "https" and url.host) and not (url.scheme == "http" and url.host in _LOOPBACK):
        raise RequestError(
            f"`server` must be an https:// address, such as {SERVER}, to protect the password."
        )
    return url


def _ask(prompt: Callable[[str], str], what: str, variable: str) -> str:
    if not (sys.stdin.isatty() or "ipykernel" in sys.modules):
        raise RequestError(f"The HSC archive needs a {what}. Set {variable} in the environment.")
    return prompt(f"HSC archive {what}: ")

"""The link that a service prints: where it is, the token, the run, and how to know its certificate."""

import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from rondel_core.errors import AuthError, InputError


@dataclass(frozen=True)
class Link:
    http: str
    """A base URL."""
    token: str = field(repr=False)
    run: str | None = None
    pin: str = ""
    """The SHA-256 of a certificate that no authority vouches for."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Without a token of its own, it gets the one in RONDEL_TOKEN."""
        try:
            parts = urlsplit(text.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("it must begin with http:// or https://, and a host")
        except ValueError as error:
            raise InputError(f"That is not a valid link: {error}.") from None
        query = dict(parse_qsl(parts.query))
        token = query.get("token", os.environ.get("RONDEL_TOKEN", "").strip())
        if not (token and token.isascii() and token.isprintable()):
            raise AuthError("The link has no token. Use the whole link that the run printed, or set RONDEL_TOKEN.")
        return cls(f"{parts.scheme}://{parts.netloc}", token, query.get("run"), query.get("pin", "").lower())

    def __str__(self) -> str:
        query = {"token": self.token, "run": self.run, "pin": self.pin}
        return f"{self.http}/?{urlencode({key: value for key, value in query.items() if value})}".removesuffix("?")

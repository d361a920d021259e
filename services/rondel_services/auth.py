"""The one check of a caller's token."""

import secrets

from rondel_core.errors import AuthError


def require_token(expected: str, authorization: str | None, from_link: str | None = None) -> None:
    """`authorization` is a header's value. `from_link` is a token given in the URL instead."""
    scheme, _, token = (authorization or "").partition(" ")
    given = token.strip() if scheme.lower() == "bearer" else from_link or ""
    if not secrets.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise AuthError(
            "The token is missing or wrong. Send 'Authorization: Bearer TOKEN', with the token from the "
            "printed link or from endpoints.json in the run's folder."
        )

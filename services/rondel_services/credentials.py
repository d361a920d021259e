"""A service's token and certificate: its own for one start, or lasting ones in a folder that replicas share."""

import hashlib
import ipaddress
import os
import secrets
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID
from filelock import FileLock

from rondel_core.errors import InputError
from rondel_core.files import replacing

SERVER_NAME = "rondel"
"""In every certificate made here, so that replicas on any hosts can share one."""

_VALID = timedelta(days=3650)
_SHORTEST_TOKEN = 32


@dataclass(frozen=True)
class Credentials:
    certificate_file: Path
    key_file: Path
    token: str = field(repr=False)
    certificate: str = field(repr=False)
    """The public parts of its file, which may hold the key too."""
    server_name: str
    pin: str
    """The certificate's SHA-256 if nobody else vouches for it. A link carries it."""

    @classmethod
    def of(cls, folder: Path, hosts: Iterable[str]) -> "Credentials":
        """What the folder lacks of `token`, `cert.pem` and `key.pem` is made. A new certificate names the hosts."""
        files = token, certificate, key = folder / "token", folder / "cert.pem", folder / "key.pem"
        try:
            if not all(map(os.path.exists, files)):
                folder.mkdir(0o700, parents=True, exist_ok=True)
                with FileLock(folder / ".lock"):
                    _complete(*files, hosts)
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(certificate, key, password="")
            chain, secret = x509.load_pem_x509_certificates(certificate.read_bytes()), token.read_text().strip()
            leaf = chain[0]
            names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (OSError, ValueError, x509.ExtensionNotFound) as error:
            raise InputError(
                f"Cannot use the credentials in {folder}: {error}. It takes cert.pem, with alternative names, "
                "and its key.pem, with no passphrase; or neither."
            ) from error
        if len(secret) < _SHORTEST_TOKEN or not (secret.isascii() and secret.isalnum()):
            raise InputError(f"{token} must hold {_SHORTEST_TOKEN} or more random letters and digits.")
        named = [*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress), ""]
        pin = hashlib.sha256(leaf.public_bytes(serialization.Encoding.DER)).hexdigest()
        public = b"".join(one.public_bytes(serialization.Encoding.PEM) for one in chain).decode()
        return cls(
            certificate, key, secret, public, str(named[0]).replace("*", "any"), pin * (leaf.issuer == leaf.subject)
        )


def _complete(token: Path, certificate: Path, key: Path, hosts: Iterable[str]) -> None:
    made = {} if token.exists() else {token: secrets.token_hex(24).encode()}
    if not (certificate.exists() or key.exists()):
        made[certificate], made[key] = _self_signed(hosts)
    for path, data in made.items():
        with replacing(path, mode=0o644 if path == certificate else 0o600) as file:
            file.write(data)


def _self_signed(hosts: Iterable[str]) -> tuple[bytes, bytes]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + _VALID
    )
    for extension in (
        x509.SubjectAlternativeName(map(_alternative_name, dict.fromkeys([SERVER_NAME, *hosts]))),
        x509.BasicConstraints(ca=False, path_length=None),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
    ):
        builder = builder.add_extension(extension, critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem), secret


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

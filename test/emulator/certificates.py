"""A throwaway certificate authority, and the certificate that it signs for loopback."""

import ipaddress
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from emulator.onelake_common import Host

_AUTHORITY = "pg_fabric emulator authority"


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _sign(
    subject: str,
    key: ec.EllipticCurvePrivateKey,
    authority_key: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> bytes:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=_name(_AUTHORITY),
        subject_name=_name(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=30),
    )
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class Certificates:
    """An authority, whose certificate is written to `ca_file` in the folder."""

    def __init__(self, folder: Path) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        is_authority = x509.BasicConstraints(ca=True, path_length=0)
        signs_certificates = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        self.ca_file = folder / "ca.pem"
        self.ca_file.write_bytes(
            _sign(_AUTHORITY, self._key, self._key, is_authority, signs_certificates)
        )

    def server_context(self, host: str | None = None) -> ssl.SSLContext:
        """A new context, with a certificate for `host` alone, or for loopback's names."""
        names: list[x509.GeneralName] = [x509.DNSName(host or "localhost")]
        if not host:
            names.append(x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
            names += [x509.DNSName(onelake.value) for onelake in Host]
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = _sign(host or "localhost", key, self._key, x509.SubjectAlternativeName(names))
        private_key = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(certificate + private_key)
            context.load_cert_chain(file.name)
        return context

"""The machine's certificate authorities, in the form that Java reads.

A fetched Java trusts only its own list, so behind a company's proxy Maven could download nothing.
"""

import ssl
import warnings
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12


def write_java_truststore(path: Path) -> bool:
    """Write the truststore. Return False, and write nothing, if the machine has no bundle of authorities."""
    entries: list[pkcs12.PKCS12Certificate] = []
    for number, encoded in enumerate(ssl.create_default_context().get_ca_certs(binary_form=True)):
        # Some old roots break today's encoding rules.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            entries.append(pkcs12.PKCS12Certificate(x509.load_der_x509_certificate(encoded), b"ca-%d" % number))
    if entries:
        path.write_bytes(pkcs12.serialize_java_truststore(entries, NoEncryption()))
    return bool(entries)

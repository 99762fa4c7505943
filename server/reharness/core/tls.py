"""Which certificates are trusted."""

import os
import ssl

import truststore

from reharness.errors import RunInterrupted


def tls_context() -> ssl.SSLContext:
    """Trust what the providers' SDKs do: SSL_CERT_FILE or SSL_CERT_DIR if one is set, or else the system's store."""
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    if not file and not folder:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError:
        raise RunInterrupted(f"SSL_CERT_FILE names {file}, which is no file of certificates. Correct it.") from None

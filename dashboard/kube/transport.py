"""The connection pool to a cluster: TLS from memory, and the official client's proxy rules."""

import secrets
import ssl
import tempfile
import threading

import urllib3

from dashboard.kube.credentials import Credential, decoded
from dashboard.kube.errors import BadKubeconfig
from dashboard.kube.resources import Json

# The official client has circular imports, so a second thread can find a module half loaded.
_IMPORTING = threading.Lock()


def pool_for(cluster: Json, credential: Credential) -> urllib3.PoolManager:
    # Importing the library takes most of a second, and many commands never reach a cluster.
    with _IMPORTING:
        from kubernetes.client import Configuration
        from kubernetes.client.rest import RESTClientObject

    config = Configuration(host=cluster["server"], proxy=cluster.get("proxy-url") or None)
    config.verify_ssl = cluster.get("insecure-skip-tls-verify") is not True
    config.tls_server_name = cluster.get("tls-server-name")
    config.retries = False
    config.connection_pool_maxsize = 16
    try:
        pool: urllib3.PoolManager = RESTClientObject(config).pool_manager
    except (ValueError, ImportError):
        # The library's message would quote the address, which may hold a password.
        raise BadKubeconfig("The proxy's address must be like http://HOST:PORT") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if config.verify_ssl:
        _trust(context, cluster)
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if credential.certificate:
        _present(context, credential)
    pool.connection_pool_kw["ssl_context"] = context
    return pool


def _trust(context: ssl.SSLContext, cluster: Json) -> None:
    # As for kubectl, a trusted certificate ends the chain even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if authority := decoded(cluster, "certificate-authority-data"):
            # `cadata` takes only ASCII, and a bundle's comments can be in any script.
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(authority)
                context.load_verify_locations(file.name)
        elif path := cluster.get("certificate-authority"):
            context.load_verify_locations(path)
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise BadKubeconfig("The certificate authority is not a certificate in PEM form") from None
    except OSError as error:
        where = "" if authority else f" {cluster.get('certificate-authority')}"
        raise BadKubeconfig(f"Cannot load the certificate{where}: {error.strerror}") from None


def _present(context: ssl.SSLContext, credential: Credential) -> None:
    """Load the client certificate.

    OpenSSL needs a file. The key in that file has a one-time password, so a crash leaves nothing
    usable.
    """
    # The client's single file imports the workload kinds, and cannot have compiled libraries.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    password = secrets.token_hex(32).encode()
    try:
        locked = serialization.load_pem_private_key(credential.key, None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadKubeconfig("The client key is not an unencrypted key in PEM form") from None
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(credential.certificate + b"\n" + locked)
        try:
            context.load_cert_chain(file.name, password=password)
        except ssl.SSLError:
            raise BadKubeconfig(
                "The client certificate is malformed, or does not match its key"
            ) from None

"""From a Destination to the URL that events are sent to."""

import ssl
from urllib.parse import urljoin

from gateway.plan.model import Endpoint
from gateway.plan.settings import Settings
from gateway.plan.status import Unresolved
from gateway.resources.catalog import Catalog
from gateway.resources.destination import Destination, Reference
from gateway.resources.urls import http_url


def resolve_sink(sink: Destination, namespace: str, catalog: Catalog, settings: Settings) -> Endpoint:
    url, ca_certs = sink.uri or "", sink.ca_certs
    try:
        if sink.ref is not None:
            target = _address_of(sink.ref, bool(ca_certs), namespace, catalog, settings)
            url, ca_certs = urljoin(target.url, url), ca_certs or target.ca_certs
        http_url(url)
    except ValueError as error:
        raise Unresolved("InvalidSink", f"The sink {error}.") from None
    if ca_certs:
        _check_certificates(ca_certs)
    return Endpoint(url, ca_certs or None)


def _address_of(ref: Reference, tls: bool, namespace: str, catalog: Catalog, settings: Settings) -> Endpoint:
    key = ref.key(namespace)
    for given in (f"{key.kind}/{key.namespace}/{key.name}", f"{key.kind}/{key.name}"):
        if url := settings.given_addresses.get(given.lower()):
            return Endpoint(url)
    target = catalog.addressable(key)
    if target and (address := target.address(ref.address)) and address.url:
        return Endpoint(address.url, address.ca_certs)
    if (key.group, key.kind) == ("", "Service"):
        scheme = "https" if tls else "http"
        return Endpoint(f"{scheme}://{key.name}.{key.namespace}.svc.{settings.cluster_domain}")
    wanted = f"address named {ref.address!r}" if ref.address else "address"
    raise Unresolved("SinkNotFound", f"{key} has no {wanted}. Add --resolve {key.kind}/{key.name}=URL.")


def _check_certificates(pem: str) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, TypeError, ValueError):
        raise Unresolved("InvalidSink", "The sink's CACerts is not PEM certificates in ASCII.") from None

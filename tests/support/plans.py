from gateway.control.resolver.addresses import AddressTemplate
from gateway.control.resolver.catalog import Catalog
from gateway.control.resolver.driver import resolve
from gateway.control.resolver.kinds.table import parse
from gateway.control.resolver.names.holdings import Holdings
from gateway.control.resolver.settings import Settings
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.parsing.manifests import rejected


def settings_with(template="http://edge.test", **settings):
    return Settings(b"key", AddressTemplate(template), AddressTemplate("http://inside.test"), **settings)


def catalog_of(manifests):
    """As a controller makes it: an invalid resource is in it, as Rejected."""

    def read(manifest):
        try:
            return parse(manifest)
        except InvalidManifest as error:
            return rejected(manifest, str(error))

    return Catalog(filter(None, map(read, manifests)))


def resolved(manifests, *template, **settings):
    return resolve(Catalog(filter(None, map(parse, manifests))), settings_with(*template, **settings))


def after_plan(plan, settings):
    """The holdings of a controller that has only the last Plan to go by."""
    return Holdings().with_plan(plan, in_cluster=settings.cluster is not None) if plan else Holdings()


def placed(manifests, **metadata):
    return [{**each, "metadata": {**each["metadata"], **metadata}} for each in manifests]

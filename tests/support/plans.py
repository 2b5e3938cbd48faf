from gateway.plan.addresses import AddressTemplate
from gateway.plan.resolve import resolve
from gateway.plan.settings import Settings
from gateway.resources.catalog import Catalog, parse


def resolved(manifests, template="http://edge.test", **settings):
    templates = AddressTemplate(template), AddressTemplate("http://inside.test")
    return resolve(Catalog(filter(None, map(parse, manifests))), Settings(b"key", *templates, **settings))


def placed(manifests, **metadata):
    return [{**each, "metadata": {**each["metadata"], **metadata}} for each in manifests]

"""A folder of manifests that a test edits and loads again, with two sources to put in it."""

from gateway.control.feeds.files import FileFeed
from tests.rigs.manifests import source, write
from tests.support.plans import settings_with

SOURCE, SECRET = source("shop", "http://a.test", {"u": "p"}, path="/shop")
(OTHER,) = source("other", "http://a.test", path="/other")


class Folder:
    def __init__(self, path):
        self.path = path / "manifests"
        self.path.mkdir()
        self.restart()

    def restart(self):
        self._feed = FileFeed([self.path], settings_with(), self.path.parent / "data")

    def load(self, **files):
        """Each file is a list of manifests, a text, or None to delete it."""
        for name, content in files.items():
            file = self.path / f"{name}.yaml"
            file.unlink(missing_ok=True)
            if content is not None:
                file.write_text(content) if isinstance(content, str) else write(file, content)
        resolution, manifests = self._feed.load()
        self.problems = manifests.problems
        self.reasons = {s.key.path: s.problems[0].reason for s in resolution.statuses if s.problems}
        return {each.name: each for each in resolution.plan.sources}


def with_spec(manifest, **spec):
    return manifest | {"spec": manifest["spec"] | spec}

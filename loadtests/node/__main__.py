"""Tries the chart under traffic, on the cluster that you name, in namespaces that it makes and removes."""

import argparse
import re
import signal
import sys

from loadtests.node.cluster import Failure, own_namespace
from loadtests.node.ledger import HEADING
from loadtests.node.release import watched_release
from loadtests.node.scenarios import RELEASED_COMMIT, SCENARIOS, Images
from loadtests.node.traffic import start_traffic


def context_name(text: str) -> str:
    # kubectl and helm take an empty name for the current context.
    if not text.strip():
        raise argparse.ArgumentTypeError("name a context, such as kind-kind. None is ever picked for you")
    return text


def image_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/-]*:\w[\w.-]*", text):
        raise argparse.ArgumentTypeError("name an image that the cluster can run, as REPOSITORY:TAG")
    return text


parser = argparse.ArgumentParser(prog="python -m loadtests.node", description=__doc__)
parser.add_argument("--context", required=True, type=context_name, help="a context of your kubeconfig")
parser.add_argument("--image", required=True, type=image_name, help="this version's image, as REPOSITORY:TAG")
parser.add_argument(
    "--released-image", type=image_name, help=f"the image of commit {RELEASED_COMMIT}, to upgrade from"
)
parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="only this one; may be repeated")
parser.add_argument(
    "--set", action="append", default=[], metavar="KEY=VALUE", help="a value of the chart; may be repeated"
)
parser.add_argument("--cluster-domain", default="cluster.local")
arguments = parser.parse_args()
images = Images(arguments.image, arguments.released_image or arguments.image)

sys.stdout.reconfigure(line_buffering=True)
signal.signal(signal.SIGTERM, signal.default_int_handler)
failures = []
for name in arguments.scenario or SCENARIOS:
    print(f"\n{name}: {SCENARIOS[name].__doc__}")
    if name == "upgrade" and not arguments.released_image:
        print("Without --released-image, the released chart runs this version's image.")
    try:
        with (
            own_namespace(arguments.context) as cluster,
            watched_release(
                cluster, [f"clusterDomain={arguments.cluster_domain}", *arguments.set]
            ) as release,
            start_traffic(cluster, images.current, arguments.cluster_domain) as traffic,
        ):
            print(HEADING)
            SCENARIOS[name](release, traffic, images)
    except Failure as failure:
        print(f"FAILED: {failure}")
        failures.append(name)
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
if failures:
    sys.exit(f"\nThe run failed in: {', '.join(failures)}")
print("\nPassed: no accepted event was lost, and no container was restarted.")

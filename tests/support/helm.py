import json
import subprocess

import yaml

from tests.rigs.release import CHART, IMAGE
from tests.support import needs

# Values that go into a pod's spec under their own names.
POD_SPEC = {
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "events", "operator": "Exists"}],
    "affinity": {"podAffinity": {}},
    "priorityClassName": "system-cluster-critical",
    "runtimeClassName": "sandbox",
    "dnsPolicy": "Default",
    "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]},
    "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["erp.test"]}],
    "initContainers": [
        {
            "name": "first",
            "image": "registry.invalid/first",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
}
POD = POD_SPEC | {
    "podLabels": {"tier": "front"},
    "podAnnotations": {"example.test/scan": "false"},
    "extraEnv": [{"name": "SSL_CERT_DIR", "value": "/trust"}],
    "extraEnvFrom": [{"configMapRef": {"name": "proxy"}}],
    "extraVolumes": [{"name": "trust", "configMap": {"name": "trust"}}],
    "extraVolumeMounts": [{"name": "trust", "mountPath": "/trust"}],
}
DEPLOYMENT = POD | {
    "deploymentAnnotations": {"example.test/reload": "true"},
    "serviceAccountAnnotations": {"example.test/role": "events"},
    "topologySpreadConstraints": [
        {"topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
    ],
}
SERVICE_SPEC = {
    "type": "LoadBalancer",
    "externalTrafficPolicy": "Cluster",
    "loadBalancerClass": "example.test/balancer",
    "loadBalancerIP": "192.0.2.7",
    "loadBalancerSourceRanges": ["198.51.100.0/24"],
    "ipFamilyPolicy": "PreferDualStack",
    "ipFamilies": ["IPv4"],
}
EVERYTHING = {
    "commonLabels": {"team": "platform"},
    "addressTemplate": "https://events.example.com/{namespace}/{name}",
    "oidc": {"enabled": True, "tokenSeconds": 2_592_000},
    "trustBundles": ["company.authorities", "knative-bundle"],
    "watch": {"allNamespaces": True},
    "edge": {
        "trustedProxies": ["10.0.0.0/8"],
        "tlsSecret": "tls",
        "sharedStateSecret": "redis",
        **DEPLOYMENT,
    },
    "controller": DEPLOYMENT,
    "broker": {"enabled": True, "standalone": True, **DEPLOYMENT},
    "test": POD,
    "service": {"nodePort": 30080, "labels": {"exposed": "yes"}, **SERVICE_SPEC},
    "ingress": {"enabled": True, "className": "nginx", "hosts": ["events.example.com"], "tlsSecret": "tls"},
    "httpRoute": {"enabled": True, "parentRefs": [{"name": "edge"}], "hostnames": ["events.example.com"]},
    "autoscaling": {"enabled": True},
    "networkPolicy": {"enabled": True},
    "monitoring": {
        "serviceMonitor": True,
        "alerts": True,
        "prometheusNamespace": "monitoring",
        "dashboard": True,
        "labels": {"release": "prometheus"},
    },
    "rbac": {"sinkRules": [{"apiGroups": ["example.test"], "resources": ["inboxes"]}]},
}


def helm(*arguments, values, chart=CHART, namespace="events"):
    command = [needs.program("helm"), *arguments, chart, "-n", namespace, "-f", "-"]
    return subprocess.run(
        command, input=json.dumps(IMAGE | values), capture_output=True, text=True, timeout=100
    )


def rendered(values, *flags, **where):
    """The objects, by kind and name."""
    result = helm("template", "gateway", *flags, values=values, **where)
    assert result.returncode == 0, result.stderr
    return {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(result.stdout) if each
    }

"""The control plane: from YAML to a Plan.

`resources` validates each object, and the `resolver` turns all of them into one Plan and a status for each.
Neither does I/O, which is why files and clusters give the same result.

With files, a feed in the serving process reads them and runs the resolver. In a cluster, the `controller`
watches the API server through `kube`, runs the resolver and writes the Plan to Secrets, which a feed in each
pod follows. Either way, an instance sees only a stream of Plans.
"""

"""Where an instance gets its Plans.

A feed is a stream of Plans, as `feed` defines it. `files` makes one from manifest files: `listing` notices
changes, `settling` waits until they are over, `manifest_file` reads one file, `invalid_object` identifies
what is invalid in it, and `manifests` puts the files together. `cluster` makes one from the Secret that the
controller writes, which is `plan_secret`. In return, a broker pod sends the controller `store_reports`.

With files, `holders_file` and `reserved_names` keep the resolver's claims in the data folder, so that they
outlast a restart.
"""

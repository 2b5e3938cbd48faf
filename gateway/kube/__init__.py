"""The Kubernetes API as plain JSON: requests, mirrors of collections, discovery and a Lease."""

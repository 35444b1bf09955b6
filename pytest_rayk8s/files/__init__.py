"""Reading manifests, snapshots and timelines as people save them."""

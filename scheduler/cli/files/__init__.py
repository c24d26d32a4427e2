"""The files that the command line reads and writes: schedule files, crontabs and Kubernetes manifests."""

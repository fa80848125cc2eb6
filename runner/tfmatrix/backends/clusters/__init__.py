"""Hosts that are a scheduler and its nodes: Slurm and Kubernetes."""

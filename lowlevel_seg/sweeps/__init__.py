"""Sweeps: planning the jobs, and running them locally or on a cluster."""

"""The workloads in each cluster: the stored copy, its status, and inspection of the live object."""

"""The workloads in each cluster: the stored copy, its status, and a look at the live one."""

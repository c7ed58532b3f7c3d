"""Every strategy that a Deployment has had, which no look now and then could tell."""

from contextlib import contextmanager


@contextmanager
def strategies_seen(kube, name="web"):
    """Yields a list that is filled on the way out: each strategy, in order, without repeats."""
    first, seen = kube.get("deployments", name), []
    yield seen
    last = int(kube.get("deployments", name)["metadata"]["resourceVersion"])
    seen.append(first["spec"]["strategy"])
    version = first["metadata"]["resourceVersion"]
    for _, obj in kube.api.watch(kube.path("deployments"), version) if int(version) < last else ():
        if obj["metadata"].get("name") == name and obj["spec"]["strategy"] != seen[-1]:
            seen.append(obj["spec"]["strategy"])
        if int(obj["metadata"]["resourceVersion"]) >= last:
            break

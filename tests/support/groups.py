"""Drive a group through the rig."""

from dashboard.models import Group
from dashboard.services.groups import decisions, starting, summaries
from dashboard.services.groups.starting import Wanted
from dashboard.services.releases.proposals import Request

PLAN = "1,50%,100%"


def start_group(rig, plan=PLAN, orders=(), kinds=(), **images):
    """Each keyword is a workload's name and its new image."""
    wanted = [
        Wanted(
            Request(rig.target(dict(kinds).get(name, "Deployment"), name), plan, {"app": image}),
            dict(orders).get(name, 0),
        )
        for name, image in images.items()
    ]
    return starting.start(rig.releaser, "shop", wanted)


def members(group):
    return {release.workload.name: release for release in summaries.members_of(group)}


def summary(group):
    return summaries.summary_of(summaries.members_of(group))


def reach(rig, group, state):
    __tracebackhide__ = True
    rig.until(lambda: summary(group).state == state)


def gate(rig, group, batch):
    __tracebackhide__ = True

    def offered():
        offer = summaries.offer_of(summaries.members_of(group))
        return offer if offer and offer.batch == batch else None

    return rig.until(offered)


def approve(rig, group, batch):
    decisions.approve(rig.approver, group.pk, batch, expect=gate(rig, group, batch).expect)


def formed(rig, size, after=None):
    """The group that holds form next, once it has this many members."""
    newer = Group.objects.filter(pk__gt=after.pk if after else 0)
    return rig.until(lambda: (group := newer.first()) and len(members(group)) == size and group)


def change(kube, name, image, commit="", replicas=2, **template):
    """Apply a new image as a deploy tool would. `template` adds to the container."""
    manifest = kube.manifest("Deployment", name, replicas, image)
    manifest["spec"]["template"]["spec"]["containers"][0] |= template
    if commit:
        manifest["metadata"]["annotations"] = {"rolloutweb.io/commit": commit}
    kube.apply(manifest, "owner", force=True)

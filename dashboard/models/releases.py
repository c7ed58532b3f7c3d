from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from dashboard.engine.values import BatchState, Progress, Reason, State
from dashboard.models.clusters import Environment
from dashboard.models.fields import SealedJSONField, VersionedJSONField
from dashboard.models.teams import Team
from dashboard.models.workloads import Workload


class SavedPlan(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="plans")
    name = models.CharField(max_length=100)
    plan = VersionedJSONField()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="plan_name")]

    def __str__(self) -> str:
        return self.name


class Release(models.Model):
    """One change, of template or of size, to one workload."""

    class Change(models.TextChoices):
        TEMPLATE = "template"
        SCALE = "scale"

    class Origin(models.TextChoices):
        PERSON = "person"
        OUTSIDE = "outside"  # a hold caught the change
        RESTART = "restart"

    team = models.ForeignKey(Team, models.PROTECT, related_name="releases")
    environment = models.ForeignKey(Environment, models.PROTECT, related_name="releases")
    workload = models.ForeignKey(Workload, models.PROTECT, related_name="releases")
    workload_uid = models.CharField(max_length=64)
    change = models.CharField(max_length=16, choices=Change, default=Change.TEMPLATE)
    origin = models.CharField(max_length=16, choices=Origin, default=Origin.PERSON)
    plan = VersionedJSONField()  # its own frozen copy
    template = SealedJSONField(default=dict)
    previous = SealedJSONField(default=dict)  # the stable template that it replaces
    digest = models.CharField(max_length=64, blank=True)  # of `template`
    base_digest = models.CharField(max_length=64, blank=True)  # of the spec's at the start
    from_replicas = models.PositiveIntegerField(null=True)
    to_replicas = models.PositiveIntegerField(null=True)
    starter = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    started_by = models.CharField(max_length=150, blank=True)
    author = models.CharField(max_length=200, blank=True)  # from annotations, so unverified
    commit = models.CharField(max_length=200, blank=True)
    authors = VersionedJSONField(default=list)  # the users whose own release this is
    author_known = models.BooleanField(default=False)  # one of them is known to have made it
    policy = VersionedJSONField(default=dict)  # the environment's at the start
    created_at = models.DateTimeField(default=timezone.now)

    # Intent, written by people.
    paused = models.BooleanField(default=False)
    rolling_back = models.BooleanField(default=False)
    forced = models.BooleanField(default=False)  # its rollback may lower availability
    emergency = models.CharField(max_length=16, blank=True)  # past gates, policy and freezes
    freezes_waived = VersionedJSONField(default=list)  # [id, start] of each occurrence

    # Progress, written by the controller. `engine.values.Progress` explains each.
    total = models.PositiveIntegerField()
    advanced_at = models.DateTimeField(default=timezone.now)
    opened = models.PositiveIntegerField(default=0)
    covered = models.PositiveIntegerField(default=0)
    ready = models.BooleanField(default=True)
    offered_at = models.DateTimeField(null=True)
    opening = models.PositiveIntegerField(default=0)
    best = models.IntegerField(null=True)
    excess = models.PositiveIntegerField(default=0)
    rescaled = models.BooleanField(default=False)
    pinned = models.PositiveIntegerField(default=0)
    losses = models.PositiveIntegerField(default=0)
    recovered_at = models.DateTimeField(null=True)
    frozen = models.BooleanField(default=False)
    halt_code = models.CharField(max_length=100, blank=True)
    halt = models.TextField(blank=True)
    outcome = models.CharField(max_length=20, blank=True)
    cause_code = models.CharField(max_length=100, blank=True)
    cause = models.TextField(blank=True)

    # What the controller has seen.
    applied = models.BooleanField(default=False)  # the spec has said `template`
    scaling = VersionedJSONField(default=dict)  # the size we last asked for, and who owned it
    counts = VersionedJSONField(default=dict)  # new, new_ready, old, old_ready
    samples = VersionedJSONField(default=list)  # the counts over time: see `samples`
    problem_code = models.CharField(max_length=100, blank=True)
    problem = models.TextField(blank=True)
    configs = VersionedJSONField(default=dict)  # fingerprints of its ConfigMaps at the start
    warnings = VersionedJSONField(default=list)  # {code, text}
    warned_at = models.DateTimeField(null=True)
    pod_history = VersionedJSONField(default=dict)  # see `controller.pod_history`
    hooked_pods = VersionedJSONField(default=list)  # {name, state, new, waits_for}
    surge = VersionedJSONField(default=dict)  # {spare, peak, cause}: see `engine.surge`

    # Derived from all of the above.
    images = VersionedJSONField(default=dict)  # of `template`, by container, for lists and search
    previous_images = VersionedJSONField(default=dict)
    promoted = models.BooleanField(default=False)
    asked = models.PositiveIntegerField(default=0)  # the batch whose request for approval stands
    state = models.CharField(max_length=20, choices=[(s.value, s.value) for s in State])
    reason_code = models.CharField(max_length=100)
    reason = models.TextField()
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["workload_uid"], condition=Q(ended_at=None), name="one_open_release"
            )
        ]
        indexes = [
            models.Index(fields=["team", "-id"]),
            models.Index(fields=["team", "state", "-id"]),
            # The open releases, without a walk past the ended ones.
            models.Index(fields=["team", "ended_at"]),
            models.Index(fields=["workload", "-id"]),
        ]

    def __str__(self) -> str:
        return f"Release {self.pk} of {self.workload}"

    @property
    def open(self) -> bool:
        return self.ended_at is None

    @property
    def replaceable(self) -> bool:
        """Whether a new release may take its place: its rollback has halted."""
        upgrade = self.change == Release.Change.TEMPLATE
        return self.open and upgrade and self.rolling_back and bool(self.halt_code)

    @property
    def progress(self) -> Progress:
        return Progress(
            **{name: getattr(self, name) for name in _PLAIN},
            halt=Reason(self.halt_code, self.halt) if self.halt_code else None,
            outcome=State(self.outcome) if self.outcome else None,
            cause=Reason(self.cause_code, self.cause) if self.cause_code else None,
        )

    @progress.setter
    def progress(self, progress: Progress) -> None:
        for name in _PLAIN:
            setattr(self, name, getattr(progress, name))
        halt, cause = progress.halt or Reason("", ""), progress.cause or Reason("", "")
        self.halt_code, self.halt = halt.code, halt.text
        self.cause_code, self.cause = cause.code, cause.text
        self.outcome = progress.outcome or ""


_PLAIN = (
    "total",
    "advanced_at",
    "opened",
    "covered",
    "ready",
    "offered_at",
    "opening",
    "best",
    "excess",
    "rescaled",
    "pinned",
    "losses",
    "recovered_at",
    "frozen",
)


class Batch(models.Model):
    release = models.ForeignKey(Release, models.CASCADE, related_name="batches")
    number = models.PositiveIntegerField()
    target = models.PositiveIntegerField(default=0)  # new pods; in a scale release, replicas
    state = models.CharField(max_length=16, choices=[(s.value, s.value) for s in BatchState])
    # The gate before it, merged with those of skipped batches.
    approvals_needed = models.PositiveIntegerField(default=0)
    wait = models.PositiveIntegerField(default=0)
    skipped_by = models.TextField(blank=True)  # the promotion or emergency that let it open unmet
    opening = models.PositiveIntegerField(null=True)  # the offer on which the gate opened
    opened_at = models.DateTimeField(null=True)
    ready_at = models.DateTimeField(null=True)
    # {name, ready, reason, message, node, restarts, gone}. Pods that a rollback removes are kept,
    # as gone, because they are the evidence for it. So are the latest that failed, with `failed`.
    pods = VersionedJSONField(default=list)

    class Meta:
        ordering = ["number"]
        verbose_name_plural = "batches"
        constraints = [models.UniqueConstraint(fields=["release", "number"], name="batch_number")]

    def __str__(self) -> str:
        return f"Batch {self.number}"


class Approval(models.Model):
    """This person, this opening of this gate, this template."""

    release = models.ForeignKey(Release, models.CASCADE, related_name="approvals")
    batch = models.PositiveIntegerField()
    opening = models.PositiveIntegerField()
    digest = models.CharField(max_length=64, blank=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True)
    name = models.CharField(max_length=150)
    comment = models.TextField(blank=True)
    at = models.DateTimeField(default=timezone.now)
    void = models.BooleanField(default=False)  # it lapsed before its gate opened
    promoted = models.BooleanField(default=False)  # a vote whose promotion has opened a gate

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["release", "opening", "user"],
                condition=Q(void=False),
                name="one_approval_each",
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} approved batch {self.batch}"

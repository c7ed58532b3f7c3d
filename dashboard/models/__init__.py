"""The database models."""

from dashboard.models.accounts import Attempt, CiAccount, Identity, Token
from dashboard.models.audit import AuditEvent, AuditHead
from dashboard.models.changes import TemplateChange, TemplateWrite
from dashboard.models.checks import CheckEndpoint, CheckRun, EndpointKind
from dashboard.models.clusters import Cluster, Environment, Namespace
from dashboard.models.governance import Emergency, EmergencyKind, Freeze, FreezeKind
from dashboard.models.heartbeats import Heartbeat
from dashboard.models.keys import KnownKey
from dashboard.models.notifications import Channel, ChannelKind, Delivery, Topic
from dashboard.models.releases import Approval, Batch, Release, SavedPlan
from dashboard.models.replays import Replay
from dashboard.models.teams import Membership, Role, Team
from dashboard.models.workloads import Claim, Hold, Workload

__all__ = [
    "Approval",
    "Attempt",
    "AuditEvent",
    "AuditHead",
    "Batch",
    "Channel",
    "ChannelKind",
    "CheckEndpoint",
    "CheckRun",
    "CiAccount",
    "Claim",
    "Cluster",
    "Delivery",
    "Emergency",
    "EmergencyKind",
    "EndpointKind",
    "Environment",
    "Freeze",
    "FreezeKind",
    "Heartbeat",
    "Hold",
    "Identity",
    "KnownKey",
    "Membership",
    "Namespace",
    "Release",
    "Replay",
    "Role",
    "SavedPlan",
    "Team",
    "TemplateChange",
    "TemplateWrite",
    "Token",
    "Topic",
    "Workload",
]

"""Read a plan's `lifecycle`. Its markers end up on pods, so Kubernetes' naming rules apply."""

import re

from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.plans.plan import Hook, Lifecycle

MAX_MARKERS = 20

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
# A handler removes its markers, so these would cost a pod its revision or its state.
_RESERVED = {"pod-template-hash", "controller-revision-hash", "lifecycle.apps.kruise.io/state"}


def read_lifecycle(field: Field) -> Lifecycle:
    field.only(("preDelete", "preNormal"))
    lifecycle = Lifecycle(_hook(field["preDelete"]), _hook(field["preNormal"]))
    if lifecycle.pre_normal and lifecycle.pre_normal.mark_not_ready:
        field["preNormal"]["markPodNotReady"].refuse("only preDelete can mark a pod not ready")
    return lifecycle


def _hook(field: Field) -> Hook | None:
    if not field.given:
        return None
    field.only(("labelsHandler", "finalizersHandler", "markPodNotReady"))
    labels = field["labelsHandler"]
    finalizers = field["finalizersHandler"].items("finalizer")
    if not 0 < len(labels.mapping()) + len(finalizers) <= MAX_MARKERS:
        field.refuse(
            f"a hook needs 1 to {MAX_MARKERS} markers in labelsHandler or finalizersHandler"
        )
    return Hook(
        # Sorted, because PostgreSQL does not keep the order of a JSON object's keys.
        labels=tuple(sorted(_label(labels, key) for key in labels.mapping())),
        finalizers=tuple(dict.fromkeys(_finalizer(item) for item in finalizers)),
        mark_not_ready=scalars.flag(field["markPodNotReady"]),
    )


def _label(labels: Field, key: str) -> tuple[str, str]:
    field = labels[key]
    _qualified(Field(key, labels.path, field.line), "label")
    value = field.value
    if not isinstance(value, str):
        field.refuse(f"a label's value is text, not {field.shown}; put it in quotes")
    if value and not _NAME.fullmatch(value):
        field.refuse(f"{field.shown} is not a label value: {_NAME_RULE}")
    return key, value


def _finalizer(field: Field) -> str:
    name = _qualified(field, "finalizer")
    if "/" not in name:
        field.refuse(f"a pod's finalizer needs a domain, as in example.com/{name}")
    return name


def _qualified(field: Field, noun: str) -> str:
    name = field.value if isinstance(field.value, str) else ""
    domain, slash, rest = name.rpartition("/")
    if not _NAME.fullmatch(rest) or (
        slash and (len(domain) > 253 or not _DOMAIN.fullmatch(domain))
    ):
        field.refuse(
            f"{field.shown} is not a {noun} name: a lower-case domain and '/', then {_NAME_RULE}"
        )
    if domain == "rolloutweb.io" or name in _RESERVED:
        field.refuse(f"{field.shown} is reserved; choose another name")
    return name

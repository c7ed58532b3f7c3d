"""An environment's approval policy: the minimum rules that apply to every plan."""

import re
from dataclasses import astuple, dataclass, replace
from datetime import datetime, timedelta

from dashboard.plans.plan import Gate, Plan
from dashboard.plans.scalars import format_duration


@dataclass(frozen=True)
class Policy:
    approvers: int = 0  # distinct people
    every_batch: bool = False  # otherwise the first batch and those that the plan gates
    no_self_approval: bool = False
    require_comment: bool = False
    require_ticket: bool = False  # a link in the comment
    approval_expiry: int = 0  # seconds; 0 is never

    def stricter(self, other: "Policy") -> "Policy":
        both = Policy(*map(max, astuple(self), astuple(other)))
        expiries = [p.approval_expiry for p in (self, other) if p.approval_expiry]
        return replace(both, approval_expiry=min(expiries, default=0))

    def quorum(self, asked: int, *, author_known: bool) -> int:
        """The number of approvals needed at a gate where the plan asks for `asked`."""
        needed = max(asked, self.approvers, self.every_batch)
        # Of two people, at least one is not the author.
        return max(needed, 2) if needed and self.no_self_approval and not author_known else needed

    def apply_to_gate(self, gate: Gate, *, first: bool, author_known: bool) -> Gate:
        if not (first or self.every_batch or gate.approvals):
            return gate
        return replace(gate, approvals=self.quorum(gate.approvals, author_known=author_known))

    def over(self, plan: Plan) -> Plan:
        """The plan with a gate wherever this policy has one, so that scaling cannot skip it."""
        if not self.every_batch:
            return plan
        gated = (replace(b, gate=Gate.strictest([b.gate, Gate(1)])) for b in plan.batches)
        return replace(plan, batches=tuple(gated))

    def objection(self, comment: str, *, by_author: bool) -> tuple[str, str] | None:
        """Why an approval is not acceptable, as a code and in words."""
        if self.no_self_approval and by_author:
            return "self_approval", "The environment's policy lets nobody approve their own release"
        if self.require_ticket and not re.search(r"https?://[^\s/]+\S*", comment):
            return "ticket_required", "The policy requires a ticket link in the approval's comment"
        if self.require_comment and not comment.strip():
            return "comment_required", "The policy requires a comment with each approval"
        return None

    def in_words(self) -> list[str]:
        people = max(self.approvers, self.every_batch)
        where = "every batch" if self.every_batch else "the first batch and each gated one"
        rules = {
            f"{people} approval{'s' * (people > 1)} for {where}": people,
            "no approving one's own release": self.no_self_approval,
            "an approval needs a comment": self.require_comment and not self.require_ticket,
            "an approval needs a ticket link": self.require_ticket,
            f"approvals expire after {format_duration(self.approval_expiry)}": self.approval_expiry,
        }
        return [words for words, applies in rules.items() if applies]

    def expires(self, given_at: datetime) -> datetime | None:
        return given_at + timedelta(seconds=self.approval_expiry) if self.approval_expiry else None

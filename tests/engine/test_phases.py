import itertools
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest

from dashboard.controller.handlers import HANDLERS
from dashboard.engine.phases import (
    Facts,
    Observation,
    Phase,
    ReleaseTemplates,
    external_phase,
    phase_of,
)

HELD = Facts(hold=True, keeps_claim=True, claim=True, claim_written=True)
OPENED = Facts(release=True, gate_opened=True)
MOVING = replace(OPENED, claim=True, claim_written=True, applied=True)
APPLIED = ReleaseTemplates(base="v1", new="v2", applied=True, rolling_back=False)
WAITING = replace(APPLIED, applied=False)


@pytest.mark.parametrize(
    ("facts", "phase"),
    [
        (Facts(hold=True, keeps_claim=True), Phase.CLAIMING_FOR_HOLD),
        (Facts(hold=True, keeps_claim=True, release=True), Phase.CLAIMING_FOR_HOLD),
        (HELD, Phase.HOLDING),
        (replace(HELD, release=True), Phase.RELEASING),
        (replace(HELD, release=True, finished=True), Phase.HOLDING),
        (replace(HELD, hold_unprotected=True), Phase.PROTECTING_HOLD),
        (replace(HELD, hold_unprotected=True, release=True, rolling_back=True), Phase.RELEASING),
        (replace(HELD, hold=False, keeps_claim=False), Phase.HANDING_BACK),
        (replace(HELD, claim_returning=True), Phase.HANDING_BACK),
        (replace(HELD, external=Phase.BYPASSED, hold_unprotected=True), Phase.BYPASSED),
        (Facts(release=True), Phase.RELEASING),
        (Facts(release=True, finished=True), Phase.ENDING_RELEASE),
        (OPENED, Phase.CLAIMING_FOR_RELEASE),
        (replace(OPENED, claim=True, stopped=True), Phase.DROPPING_CLAIM),
        (MOVING, Phase.RELEASING),
        (replace(MOVING, finished=True), Phase.HANDING_BACK),
    ],
)
def test_the_phase_follows_from_the_claim_the_release_and_the_hold(facts, phase):
    assert phase_of(facts) is phase


def test_a_release_claims_only_once_its_gate_has_opened_and_only_to_go_forward():
    names = [field.name for field in fields(Facts) if field.name != "external"]
    every = (
        Facts(**dict(zip(names, values, strict=True)))
        for values in itertools.product([False, True], repeat=len(names))
    )
    claiming = [facts for facts in every if phase_of(facts) is Phase.CLAIMING_FOR_RELEASE]
    assert {(f.gate_opened, f.stopped, f.rolling_back, f.finished) for f in claiming} == {
        (True, False, False, False)
    }


@pytest.mark.parametrize(
    ("seen", "phase"),
    [
        (Observation("v1", "v1", claimed=True), None),
        (Observation("v2", "v1", claimed=True), Phase.TEMPLATE_CHANGED),
        (Observation("v2", "v1", claimed=True, rejected="v2"), None),
        (Observation("v2", "v1"), None),
        (Observation("v2", "v1", claimed=True, bypassed=True), Phase.BYPASSED),
        (Observation("v2", "v1", claimed=True, bypassed=True, taken_over=True), Phase.TAKEN_OVER),
        (Observation("v1", "v1", copied=True), Phase.COPIED),
        (Observation("v2", "v1", release=APPLIED, claimed=True), None),
        (Observation("v3", "v1", release=APPLIED, claimed=True), Phase.SUPERSEDED),
        (Observation("v1", "v1", release=APPLIED, claimed=True), Phase.REVERTED),
        (Observation("v1", "v1", release=replace(APPLIED, rolling_back=True), claimed=True), None),
        (Observation("v2", "v1", release=WAITING, claimed=True), None),
        (Observation("v2", "v1", release=WAITING), Phase.SUPERSEDED),
    ],
)
def test_what_somebody_else_has_done_is_told_from_the_templates(seen, phase):
    assert external_phase(seen) is phase


def test_every_phase_has_a_handler_and_a_place_in_the_manuals_drawing():
    manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    [drawing] = [block for block in manual.split("```")[1::2] if "stateDiagram" in block]
    assert set(HANDLERS) == set(Phase)
    assert set(re.findall(r"\b[A-Z][A-Z_]{4,}\b", drawing)) == set(Phase.__members__)

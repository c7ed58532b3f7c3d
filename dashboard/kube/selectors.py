"""Label selectors, in the structured form that workloads carry and as people type them."""

import re
from collections.abc import Mapping

from dashboard.kube.resources import Json

_NAME = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_PART = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = rf"(?:{_PART}(?:\.{_PART})*/)?{_NAME}"
_LISTED = rf"\s*(?:{_NAME}\s*)?"
_TERM = re.compile(
    rf"!\s*(?P<absent>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==|=|!=)\s*(?P<value>(?:{_NAME})?)"
    rf"|\s+(?P<word>in|notin)\s*\((?P<values>{_LISTED}(?:,{_LISTED})*)\))?",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", None: "Exists"}


def parse(text: str) -> Json:
    expressions = []
    for term in re.split(r",(?![^()]*\))", text):
        if not (found := _TERM.fullmatch(term.strip())):
            raise ValueError(f"'{term.strip()}' is not a label requirement such as tier=web")
        values = [found["value"]] if found["sign"] else (found["values"] or "").split(",")
        operator = _OPERATORS[found["sign"] or found["word"]]
        expressions.append(
            {
                "key": found["absent"] or found["key"],
                "operator": "DoesNotExist" if found["absent"] else operator,
                "values": [value.strip() for value in values],
            }
        )
    return {"matchExpressions": expressions}


def canonical(text: str) -> str:
    """Normalize a selector, so that spaces, operator spelling and order make no difference."""
    terms = set()
    for term in parse(text)["matchExpressions"]:
        values = sorted(set(term["values"]))
        sign = {"In": "=", "NotIn": "!="}.get(term["operator"]) if len(values) == 1 else None
        spelled = as_text({"matchExpressions": [term | {"values": values}]})
        terms.add((term["key"], f"{term['key']}{sign}{values[0]}" if sign else spelled))
    return ",".join(spelled for _, spelled in sorted(terms))


def as_text(selector: Json) -> str:
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for term in selector.get("matchExpressions") or ():
        terms.append(forms[term["operator"]].format(term["key"], ",".join(term.get("values", ()))))
    return ",".join(terms)


def matches(selector: Json, labels: Mapping[str, str]) -> bool:
    if any(labels.get(k) != v for k, v in (selector.get("matchLabels") or {}).items()):
        return False
    for term in selector.get("matchExpressions") or ():
        operator = term["operator"]
        if operator in ("In", "NotIn"):
            present = labels.get(term["key"]) in term["values"]
        else:
            present = term["key"] in labels
        if present != (operator in ("In", "Exists")):
            return False
    return True

"""The least role for each call about versions, what it gets, and what an outsider gets."""

MATRIX = {
    "GET versions/": ("viewer", 200, 200),
    "GET releases/ID/elsewhere/": ("viewer", 200, 404),
}

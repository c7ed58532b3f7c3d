"""The least role that each call about pipelines needs, what it answers, and its body."""

STAGES = {"stages": [{"environments": ["test"], "soak": "1m"}, {"environments": ["prod"]}]}
MATRIX = {
    "GET pipelines/": ("viewer", 200, None),
    "POST pipelines/": ("admin", 201, {"team": "shop", "name": "new", **STAGES}),
    "GET pipelines/{pipeline}/": ("viewer", 200, None),
    "PUT pipelines/{pipeline}/": ("admin", 200, STAGES),
    "DELETE pipelines/{pipeline}/": ("admin", 204, None),
    "POST releases/{release}/forward/": ("releaser", 201, None),
    "POST releases/{release}/forward/preview/": ("releaser", 200, None),
    "POST groups/{group}/forward/": ("releaser", 201, None),
    "POST groups/{group}/forward/preview/": ("releaser", 200, None),
}

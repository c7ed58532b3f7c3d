"""Assign each new pod to a batch."""

from collections import Counter
from collections.abc import Mapping, Sequence


def assign(labelled: Mapping[str, int | None], targets: Sequence[int]) -> dict[str, int]:
    """Map pods to batch numbers, given the pods' labels and the open batches' targets.

    A batch's quota is its target minus the previous target. So a pod that is recreated later fills
    the free slot in its own batch. Pods beyond the last target get no batch.
    """
    batches = {pod: number for pod, number in labelled.items() if number is not None}
    taken = Counter(batches.values())
    free = [
        number
        for number, (before, target) in enumerate(zip([0, *targets], targets, strict=False), 1)
        for _ in range(target - before - taken[number])
    ]
    # Scaling can leave a batch over its quota; its extra pods still count against the total.
    room = max(0, (targets[-1] if targets else 0) - len(batches))
    waiting = [pod for pod in labelled if pod not in batches]
    return batches | dict(zip(waiting, free[:room], strict=False))

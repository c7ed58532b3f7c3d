"""Find workloads by what their rows in a list show."""

import re

from django.db.models import Exists, OuterRef, Q, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import IContains, IRegex

from dashboard.models import Release
from dashboard.services.common.names import words_of
from dashboard.services.workloads.workload_status import environment_name


def matching(search: str) -> Q:
    """Each word is in the name, namespace, kind, cluster, environment or one of the images."""
    matches = Q()
    for word in words_of(search):
        coming = Release.objects.filter(workload=OuterRef("pk"), ended_at=None)
        matches &= (
            Q(name__icontains=word)
            | Q(namespace__icontains=word)
            | Q(kind__icontains=word)
            | Q(cluster__name__icontains=word)
            | Q(IContains(environment_name(), word))
            | _has_image("running", word)
            | _has_image("images", word)
            | Q(Exists(coming.filter(_has_image("images", word))))
        )
    return matches


def _has_image(column: str, word: str) -> Q:
    """The column is JSON as text, in which images are the only values that are strings."""
    if not re.fullmatch(r"[\w.:/@-]+", word, re.ASCII):
        return Q(pk__in=[])
    return Q(IRegex(Cast(column, TextField()), f'": "[^"]*{re.escape(word)}'))

from typing import Any

from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer


class JSONOnlyNegotiation(DefaultContentNegotiation):
    """Chooses JSON, whatever the request asks for.

    DRF's default refuses `Accept: text/csv` on a download with 406, and takes the downloads'
    `?format=` for the name of a renderer.
    """

    def select_renderer(self, *args: Any, **kwargs: Any) -> tuple[BaseRenderer, str]:
        return JSONRenderer(), JSONRenderer.media_type

from django.urls import include, path

from rolloutweb import client_archive

urlpatterns = [
    path("api/v1/", include("dashboard.api.urls")),
    path("cli/rolloutweb.pyz", client_archive.download, name="client"),
    path("", include("dashboard.web.urls")),
]

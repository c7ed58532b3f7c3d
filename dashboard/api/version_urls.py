from django.urls import path

from dashboard.api import versions

urlpatterns = [
    path("versions/", versions.VersionsView.as_view()),
    path("releases/<int:pk>/elsewhere/", versions.ElsewhereView.as_view()),
]

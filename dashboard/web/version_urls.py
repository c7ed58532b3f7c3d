from django.urls import path

from dashboard.web.views import versions

urlpatterns = [path("versions/", versions.index, name="versions")]

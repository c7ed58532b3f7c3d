from django.urls import path

from dashboard.web.views import group

urlpatterns = [
    path("groups/<int:pk>/", group.show, name="group"),
]

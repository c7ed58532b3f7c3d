from django.urls import path

from dashboard.web.views import forwarding, pipelines

urlpatterns = [
    path("pipelines/", pipelines.index, name="pipelines"),
    path("pipelines/teams/<int:pk>/new/", pipelines.add, name="pipeline-add"),
    path("pipelines/<int:pk>/", pipelines.show, name="pipeline"),
    path("pipelines/<int:pk>/edit/", pipelines.edit, name="pipeline-edit"),
    path("pipelines/<int:pk>/delete/", pipelines.delete, name="pipeline-delete"),
    path("releases/<int:pk>/forward/", forwarding.release, name="forward"),
    path("groups/<int:pk>/forward/", forwarding.group, name="group-forward"),
]

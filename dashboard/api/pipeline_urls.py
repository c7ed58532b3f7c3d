from django.urls import path

from dashboard.api import pipeline_forwarding as forwarding
from dashboard.api import pipelines

urlpatterns = [
    path("pipelines/", pipelines.PipelineListView.as_view()),
    path("pipelines/<int:pk>/", pipelines.PipelineDetailView.as_view()),
    path("releases/<int:pk>/forward/", forwarding.ReleaseForwardView.as_view()),
    path("releases/<int:pk>/forward/preview/", forwarding.ReleaseForwardPreviewView.as_view()),
    path("groups/<int:pk>/forward/", forwarding.GroupForwardView.as_view()),
    path("groups/<int:pk>/forward/preview/", forwarding.GroupForwardPreviewView.as_view()),
]

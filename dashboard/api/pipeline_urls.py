from django.urls import path

from dashboard.api import pipelines

urlpatterns = [
    path("pipelines/", pipelines.PipelineListView.as_view()),
    path("pipelines/<int:pk>/", pipelines.PipelineDetailView.as_view()),
]

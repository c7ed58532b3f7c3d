from django.urls import path

from dashboard.api import groups, reviews

urlpatterns = [
    path("groups/", groups.GroupListView.as_view()),
    path("groups/preview/", groups.GroupPreviewView.as_view()),
    path("groups/<int:pk>/", groups.GroupDetailView.as_view()),
    *(path(f"groups/<int:pk>/{action}/", view) for action, view in groups.DECISIONS.items()),
    path("reviews/", reviews.ReviewView.as_view()),
]

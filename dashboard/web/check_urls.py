from django.urls import path

from dashboard.web.views import checks

urlpatterns = [
    path("rules/environments/<int:pk>/checks/", checks.required, name="required-checks"),
    path("rules/environments/<int:pk>/endpoints/", checks.add_endpoint, name="endpoint-add"),
    path(
        "rules/environments/<int:pk>/endpoints/<slug:name>/remove/",
        checks.remove_endpoint,
        name="endpoint-remove",
    ),
    path(
        "rules/environments/<int:pk>/endpoints/<slug:name>/test/",
        checks.test_endpoint,
        name="endpoint-test",
    ),
]

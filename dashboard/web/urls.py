from django.urls import path

from dashboard.web import group_urls, pipeline_urls, settings_urls, sso, version_urls
from dashboard.web.views import (
    audit,
    checks,
    emergencies,
    holds,
    home,
    notifications,
    plans,
    pods,
    release,
    rules,
    signin,
    site,
    start,
    workloads,
)

urlpatterns = [
    path("", home.home, name="home"),
    path("healthz", site.healthz, name="healthz"),
    path("readyz", site.readyz, name="readyz"),
    path("live/", site.stream, name="live"),
    path("login/", signin.sign_in, name="login"),
    path("logout/", signin.sign_out, name="logout"),
    path("signed-in/", signin.still_signed_in, name="signed-in"),
    path("sso/", sso.start, name="sso"),
    # The name and the argument are those by which allauth finds the address to come back to.
    path(
        "sso/callback/", sso.callback, {"provider_id": sso.PROVIDER}, name="openid_connect_callback"
    ),
    *settings_urls.urlpatterns,
    *group_urls.urlpatterns,
    *pipeline_urls.urlpatterns,
    *version_urls.urlpatterns,
    path("setup/<str:secret>/", site.first_run, name="setup"),
    path("releases/new/", workloads.pick, name="pick"),
    path("releases/<int:pk>/", release.show, name="release"),
    *(
        path(f"releases/<int:pk>/{action}/", release.decide, {"action": action}, name=action)
        for action in release.ACTIONS
    ),
    path("releases/<int:pk>/comment/", release.comment, name="comment"),
    path("releases/<int:pk>/again/", start.again, name="again"),
    path("releases/<int:pk>/batches/<int:batch>/", pods.batch, name="batch"),
    path("releases/<int:pk>/pods/<str:name>/", pods.show, name="pod"),
    path("releases/<int:pk>/reject/", emergencies.reject, name="reject"),
    *(
        path(f"releases/<int:pk>/{kind}/", emergencies.declare, {"kind": kind}, name=kind)
        for kind in emergencies.KINDS
    ),
    path("emergencies/<int:pk>/review/", emergencies.review, name="review"),
    path("rules/", rules.index, name="rules"),
    path("rules/environments/<int:pk>/", rules.policy, name="policy"),
    path("rules/teams/<int:pk>/freeze/", rules.freeze, name="freeze"),
    path("rules/teams/<int:pk>/stop/", rules.stop, name="stop"),
    path("rules/freezes/<int:pk>/lift/", rules.lift, name="freeze-lift"),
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
    path("workloads/", workloads.index, name="workloads"),
    path("workloads/<int:pk>/", workloads.show, name="workload"),
    path("workloads/<int:pk>/release/", start.start, name="start"),
    path("workloads/<int:pk>/hold/", holds.by_name, name="hold"),
    path("workloads/<int:pk>/detach/", workloads.detach, name="detach"),
    path("workloads/<int:pk>/restart/", workloads.restart, name="restart"),
    path("holds/", holds.index, name="holds"),
    path("holds/new/", holds.by_selector, name="hold-selector"),
    path("holds/<int:pk>/", holds.show, name="placed-hold"),
    path("holds/<int:pk>/plan/", holds.change_plan, name="hold-plan"),
    path("holds/<int:pk>/lift/", holds.lift, name="lift"),
    path("plans/", plans.index, name="plans"),
    path("plans/new/", plans.save, name="plan-save"),
    path("plans/<int:pk>/edit/", plans.edit, name="plan-edit"),
    path("plans/<int:pk>/export/", plans.export, name="plan-export"),
    path("plans/<int:pk>/delete/", plans.delete, name="plan-delete"),
    path("audit/", audit.history, name="audit"),
    path("audit/export/", audit.export, name="audit-export"),
    path("audit/changes/", audit.report, name="report"),
    path("audit/changes/export/", audit.export_report, name="report-export"),
    path("releases/<int:pk>/record/", audit.record, name="record"),
    path("notifications/", notifications.index, name="notifications"),
    path("notifications/teams/<int:pk>/new/", notifications.add, name="channel-add"),
    path("notifications/<int:pk>/", notifications.show, name="channel"),
    path("notifications/<int:pk>/test/", notifications.send_test, name="channel-test"),
    path("notifications/<int:pk>/delete/", notifications.delete, name="channel-delete"),
]

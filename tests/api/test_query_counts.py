from dashboard.services.clusters import environments
from dashboard.services.common.access import CONSOLE
from dashboard.services.holds import holds
from dashboard.services.releases import saved_plans

# Each count includes one query for the token.
BUDGETS = {
    "releases/": 3,
    "workloads/": 5,
    "holds/": 3,
    "plans/": 2,
    "audit/": 3,
    "environments/": 3,
}


def test_a_list_takes_the_same_few_queries_however_long(cast, rig, kube, django_assert_num_queries):
    cast.viewer.get("plans/")  # a token's first use is noted
    for count, name in enumerate(["a", "b", "c"], 1):
        kube.workload("Deployment", name, replicas=1)
        holds.place(rig.releaser, rig.target(name=name), "100%")
        rig.start(name=name)
        saved_plans.save_plan(rig.releaser, rig.environment.team, "100%", name)
        environments.create(CONSOLE, "shop", "test", name, [name])
        for path, budget in BUDGETS.items():
            with django_assert_num_queries(budget, info=path):
                assert len(cast.viewer.column(path)) >= count

from dashboard.models import Claim, Cluster, Namespace, Release


def test_renewing_credentials_gives_the_team_no_further_namespace(rig, kube, command):
    command("cluster", "add", "test", "--kubeconfig", kube.kubeconfig, "--team", "shop")
    assert [row.name for row in Namespace.objects.all()] == [kube.namespace]


def test_a_busy_cluster_can_move_to_an_address_where_its_workloads_are_found(rig, kube):
    kube.workload("Deployment", replicas=2)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    Cluster.objects.update(server="https://127.0.0.1:1")
    assert rig.connect(kube.kubeconfig).cluster.server == kube.sandbox.url
    rig.approve(release, 2)
    rig.reach(release, "succeeded")


def test_forgetting_a_cluster_ends_its_work_and_names_what_was_not_handed_back(rig, kube, command):
    kube.workload("Deployment", replicas=2)
    rig.hold()
    rig.approve(release := rig.start(plan="1,100%"), 1)
    rig.gate(release, 2)
    assert f"{kube.namespace}/web" in command("cluster", "forget", "test", "--yes").output
    assert Release.objects.get().state == "abandoned"
    assert not Claim.objects.filter(ended_at=None).exists()
    assert not Cluster.objects.exists()

import kubernetes
import pytest
import yaml

from pytest_rayk8s import BadInput, Cluster, Job, Rejected, build

from ..support import deployment

GROUP = "test.example"


def definition(kind):
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


def test_file_text_and_dict_are_one_idempotent_apply(rayk8s, tmp_path):
    spec = build.ray_cluster()
    spec["metadata"]["namespace"] = "production"
    (path := tmp_path / "cluster.yaml").write_text(yaml.safe_dump(spec), "utf-16")
    handles = [rayk8s.apply(source) for source in (path, str(path), yaml.safe_dump(spec), spec)]
    assert isinstance(handles[0], Cluster)
    assert set(handles) == {rayk8s.get("rayclusters", handles[0].name)}
    assert (handles[0].namespace, handles[0].object["metadata"]["generation"]) == (rayk8s.namespace, 1)


def test_own_patch_is_no_conflict_but_anothers_is(rayk8s):
    spec = deployment()
    spec["spec"]["replicas"] = 1
    app = rayk8s.apply(spec).patch({"spec": {"replicas": 2}})
    assert rayk8s.apply(spec).object["spec"]["replicas"] == 1
    apps = kubernetes.client.AppsV1Api(rayk8s.platform.api_client)
    apps.patch_namespaced_deployment(
        app.name, app.namespace, {"spec": {"replicas": 3}}, field_manager="scaler"
    )
    with pytest.raises(Rejected, match=r"\.spec\.replicas is managed by scaler") as caught:
        rayk8s.apply(spec)
    assert caught.value.conflicts == (("scaler", ".spec.replicas"),)
    assert rayk8s.apply(spec, force=True).object["spec"]["replicas"] == 1


def test_recreate_loses_nothing_to_a_bad_manifest(rayk8s):
    job = rayk8s.apply(build.job(name="j"))
    uid = job.object["metadata"]["uid"]
    assert isinstance(job, Job)
    with pytest.raises(Rejected, match=r"(?s)immutable.*recreate=True"):
        rayk8s.apply(build.job(["other"], name="j"))
    misspelt = build.job(name="j")
    misspelt["spec"]["backofLimit"] = 1
    with pytest.raises(Rejected, match="backofLimit"):
        rayk8s.apply(misspelt, recreate=True)
    assert job.object["metadata"]["uid"] == uid
    assert (
        rayk8s.apply(build.job(["other"], name="j"), recreate=True).wait_ready().object["metadata"]["uid"]
        != uid
    )


@pytest.mark.parametrize(
    ("api", "stacks"), [("v1beta1", "mcad or codeflare-mcad"), ("v1beta2", "appwrapper or codeflare")]
)
def test_kind_that_is_not_served_names_its_stack(rayk8s, api, stacks):
    with pytest.raises(Rejected, match=f"--rayk8s-stack {stacks}"):
        rayk8s.apply(build.appwrapper(build.job(), api=api))


def test_apply_takes_one_object(rayk8s):
    with pytest.raises(BadInput, match="apply_all"):
        rayk8s.apply(yaml.safe_dump_all([build.job(), build.job()]))


def test_crd_comes_before_its_user_and_may_go_mid_test(rayk8s):
    kind = f"Widget{rayk8s.namespace[-6:]}"
    widget = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": "w"}}
    widget, crd = rayk8s.apply_all([widget, definition(kind)])
    widget.patch({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}).wait_ready()
    crd.delete().wait("deleted")
    assert rayk8s.apply(build.ray_cluster()).wait_ready(timeout=30).pods()


def test_user_has_only_the_given_rights(rayk8s):
    alice = rayk8s.user("alice", can=["rayclusters", "get list pods"])
    cluster = alice.apply(build.ray_cluster()).wait_ready()
    with pytest.raises(Rejected, match='User "alice" cannot delete'):
        cluster.head.delete()
    with pytest.raises(Rejected, match='User "alice" cannot'):
        alice.apply(build.job())

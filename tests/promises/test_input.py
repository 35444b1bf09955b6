"""What is applied is what was meant, or a message says why not."""

import pytest

from pytest_rayk8s import BadInput, build

from ..support import small
from ..support.small import RBAC


def test_text_arrives_unchanged(rayk8s):
    script = "print('done 🚀')\u2028\x85\x7f\tnull"
    assert rayk8s.apply(small.config_map("code", script=script)).object["data"]["script"] == script


def test_null_is_left_out_as_kubectl_does(rayk8s):
    manifest = build.ray_cluster()
    manifest["spec"]["workerGroupSpecs"][0]["template"]["metadata"] = None
    assert len(rayk8s.apply(manifest).wait_ready().pods()) == 2


def test_value_that_is_not_json_is_named_before_anything_is_sent(rayk8s, tmp_path):
    with pytest.raises(BadInput, match=r"data\.folder"):
        rayk8s.apply_all([small.config_map("fine"), small.config_map("paths", folder=tmp_path)])
    assert "fine" not in str(small.core(rayk8s).list_namespaced_config_map(rayk8s.namespace))


@pytest.mark.parametrize("kind", ["RoleBinding", "ClusterRoleBinding"])
def test_subject_moves_with_its_account(rayk8s, kind):
    account = {"name": "reader", "namespace": "ml"}
    binding = {
        "apiVersion": f"{RBAC}/v1",
        "kind": kind,
        "metadata": {"name": rayk8s.namespace, "namespace": "ml"},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"},
        "subjects": [
            {"kind": "ServiceAccount", **account},
            {"kind": "ServiceAccount", **account, "namespace": "x"},
        ],
    }
    applied, _ = rayk8s.apply_all(
        [binding, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}]
    )
    assert [subject["namespace"] for subject in applied.object["subjects"]] == [rayk8s.namespace, "x"]


def test_two_namespaces_in_one_file_do_not_overwrite(rayk8s):
    both = [small.config_map("settings", team=team) for team in "ab"]
    for each in both:
        each["metadata"]["namespace"] = each["data"]["team"]
    with pytest.raises(BadInput, match="namespaces a and b"):
        rayk8s.apply_all(both)


def test_generated_name(rayk8s):
    manifest = small.config_map("")
    manifest["metadata"] = {"generateName": "settings-"}
    first, second = rayk8s.apply_all([manifest, manifest])
    assert first.name.startswith("settings-")
    assert first != second


def test_wrong_targets_say_what_is_wrong(rayk8s, rayk8s_platform):
    with rayk8s_platform.sandbox() as other, pytest.raises(BadInput, match="another sandbox"):
        rayk8s.wait_for_idle(other.apply(small.config_map("c")))
    with pytest.raises(BadInput, match="list of targets is empty"):
        rayk8s.wait_for_idle([])
    with pytest.raises(BadInput, match="not int"):
        rayk8s.wait_for_idle(5)
    with pytest.raises(BadInput, match="no object"):
        rayk8s.apply_all([])
    rayk8s.wait_for_idle([rayk8s.apply(small.pod()), small.pod()], idle_period=0)


def test_wrong_arguments_of_handles(rayk8s):
    cluster = rayk8s.apply(build.ray_cluster())
    with pytest.raises(BadInput, match="whole number"):
        cluster.scale(-1)
    with pytest.raises(BadInput, match="it has: workers"):
        cluster.scale(1, "gpus")
    head = cluster.wait_ready().head
    with pytest.raises(BadInput, match="0 to 255"):
        head.finish(256)
    with pytest.raises(BadInput, match="choose from"):
        head.fail("Tired")
    with pytest.raises(BadInput, match="key=value:NoSchedule"):
        rayk8s.node(taints="a b")

"""A wait never sits in silence, and its end says what it was held up by."""

import pytest

from pytest_rayk8s import WaitTimeout, WorkloadBlocked, build

SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


def test_long_wait_speaks_on_the_terminal_though_output_is_captured(project):
    project.write(
        """
        import pytest

        def test_it(ray_cluster):
            with pytest.raises(TimeoutError):
                ray_cluster.wait(lambda obj: False, timeout=17)
        """
    )
    result = project.run()
    result.assert_outcomes(passed=1)
    result.stderr.fnmatch_lines(["*after 1? s, still waiting for RayCluster/* to be as wanted*"])


def test_namespace_with_only_configuration(rayk8s):
    rayk8s.apply(SETTINGS)
    with pytest.raises(WorkloadBlocked, match="holds only configuration: ConfigMap/settings"):
        rayk8s.wait_for_idle(timeout=60)


def test_configuration_beside_work_is_no_fault(rayk8s):
    rayk8s.apply(SETTINGS)
    cluster = rayk8s.apply(build.ray_cluster())
    rayk8s.wait_for_idle(timeout=60)
    assert cluster.status().state == "ready"


def test_time_out_shows_what_the_predicate_swallowed(rayk8s):
    settings = rayk8s.apply(SETTINGS)
    with pytest.raises(WaitTimeout, match=r"KeyError\('stauts'\)"):
        settings.wait(lambda obj: obj["stauts"], timeout=1)

import pytest

from tests.cluster.services import WITHOUT_THE_EPOCH_CHECK

from .cluster import Cluster
from .faults import KINDS
from .run import soak


@pytest.mark.timeout(900)
def test_a_cluster_keeps_its_promises_through_each_kind_of_fault(tmp_path):
    with Cluster(tmp_path) as cluster:
        report = soak(cluster, faults=len(KINDS))
    assert report.faults == []
    assert min(report.tasks, report.requests, report.runs, report.writes) >= len(KINDS)
    assert report.refused


def test_the_soak_fails_without_the_epoch_check(tmp_path):
    with Cluster(tmp_path, program=WITHOUT_THE_EPOCH_CHECK) as cluster:
        report = soak(cluster, faults=1, kinds=["pause-leader"], timeout=20)
        for daemon in cluster.daemons:
            daemon.await_role("leader")
    # Two leaders may do other harm as well.
    [hang] = [fault for fault in report.faults if fault.kind == "hang"]
    assert "pause-leader" in hang.detail

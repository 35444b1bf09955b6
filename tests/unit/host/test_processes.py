import sys

import pytest

from pytest_rayk8s import SetupError
from pytest_rayk8s.host.processes import run

CAUSE = "error execution phase preflight: couldn't validate the identity of the API Server"
FRAME = "k8s.io/kubernetes/cmd/kubeadm/app.(*Runner).Run\n\tk8s.io/kubernetes/cmd/kubeadm/app/runner.go:234\n"


def test_failed_programs_cause_is_not_pushed_out_by_its_go_stack():
    said = f"{CAUSE}\n{FRAME * 15}runtime.goexit\n\truntime/asm_amd64.s:1693"
    with pytest.raises(SetupError) as caught:
        run([sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", said], timeout=30)
    assert str(caught.value).endswith(f"exit code 1:\n    {CAUSE}")

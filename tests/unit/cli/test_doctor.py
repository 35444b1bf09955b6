from ...support import command


def test_doctor_gives_a_fix_for_each_finding(capsys, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RAYK8S_CACHE_DIR", str(tmp_path / "file" / "cache"))
    status, out, _ = command(capsys, "doctor")
    assert status == 1
    assert "fix: point RAYK8S_CACHE_DIR" in out
    assert out.count("fix:") == sum(line.startswith(("warning", "error")) for line in out.splitlines())

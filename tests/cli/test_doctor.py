from importlib.metadata import version

import pytest
import torch

import labkit
from labkit.cli import doctor, main, stop_trial


def test_the_version_names_torch_too(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.startswith(
        f"labkit {labkit.__version__} (torch {torch.__version__}"
    )


def test_a_sound_installation(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert f"ipykernel {version('ipykernel')}" in report and "export yes" in report
    assert "Stop ended a run" in report and "PROBLEM" not in report


def test_faults_are_found_and_the_report_goes_on(monkeypatch, capsys):
    unknown_kernel = "import labkit.widgets.live_output as s; s.find_pump = lambda comm: None"
    monkeypatch.setattr(stop_trial, "_CELL", unknown_kernel + stop_trial._CELL.replace("50", "9"))
    monkeypatch.setattr(doctor, "_PAGE_EXTENSIONS", ["absent"])
    monkeypatch.setattr(doctor, "compute_device", lambda: torch.device("no such thing"))
    assert main(["doctor"]) == 1
    problems = [line for line in capsys.readouterr().out.splitlines() if "PROBLEM" in line]
    assert [line.split()[0] for line in problems] == ["Device", "GPU", "Widgets", "Live"]
    assert "Stop does not reach" in problems[-1]

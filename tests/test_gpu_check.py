import time

import pytest

from tools import gpu_check

PRINTED = """A machine
| Model | | ms a step | Ratio |
| MLP | Hand-tuned torch | 0.400 (0.390-0.410) | 1.00 (1.00-1.00) |
| MLP | labkit | 0.200 (0.190-0.210) | 0.50 (0.49-0.51) |
| MLP | Plain torch | 1.100 (1.000-1.200) | 2.75 (2.70-2.80) |
| MLP | Compiled torch | 0.250 (0.240-0.260) | 0.62 (0.60-0.64) |
"""


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("", "", ["5.50", "0.80", "met"]),
        ("1.100", "0.900", ["4.50", "0.80", "missed"]),
        ("0.250 (", "0.100 (", ["5.50", "2.00", "missed"]),
        ("| MLP | Compiled", "", ["5.50", "0.50", "met without a peer"]),
        ("| MLP | labkit", "", ["", "", "not measured"]),
    ],
)
def test_the_targets_are_judged(old, new, verdict):
    times = gpu_check.step_times("MLP", PRINTED.replace(old, new))
    assert gpu_check.judged("MLP", times)[-3:] == verdict


def test_a_crash_and_a_hang_are_reported_beside_the_other_results(tmp_path):
    (results := tmp_path / "first.xml").write_text(
        '<s><testcase/><testcase classname="a" name="b"><failure>Differs</failure></testcase></s>'
    )
    programs = "exit(1)", "import os; print('Dying', flush=True); os.abort()", "while True: pass"
    jobs = [gpu_check.Job(tmp_path, str(n), "-c", each) for n, each in enumerate(programs)]
    paths = results, tmp_path / "absent", tmp_path / "absent"
    section = gpu_check.tests_section(
        "Tests", list(zip(jobs, paths, strict=True)), time.monotonic() + 2
    )
    for words in ("FAILED", "1 passed, 1 failed", "`a::b`", "Differs", "Dying", "out of time"):
        assert words in str(section)


def test_the_suite_names_what_exists():
    assert all((gpu_check.ROOT / each).exists() for each in gpu_check.suite_files())

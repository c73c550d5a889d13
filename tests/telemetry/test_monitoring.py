import re
import subprocess
from pathlib import Path

from monitoring.alerts import build_rule_file
from monitoring.files import OUTPUT_DIRECTORY, generate_files

ROOT = Path(__file__).parents[2]
ALERTS = [rule["alert"] for group in build_rule_file()["groups"] for rule in group["rules"]]
CASES = ROOT / "monitoring/alerts_test.yaml"


def test_generated_files_are_current():
    committed = {
        path: path.read_text() for path in (OUTPUT_DIRECTORY / "alerts.yaml", *OUTPUT_DIRECTORY.glob("dashboards/*"))
    }
    assert committed == generate_files(), "run `python -m monitoring`"


def test_alerts_pass_promtool_tests(program):
    result = subprocess.run([program("promtool"), "test", "rules", CASES], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == set(ALERTS)


def test_every_alert_has_runbook_with_check_and_action():
    entries = dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/runbooks.md").read_text()))
    assert list(entries) == ALERTS
    assert [name for name, text in entries.items() if "**Check" not in text or "**Do" not in text] == []

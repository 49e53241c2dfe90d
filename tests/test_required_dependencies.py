import os
import subprocess
import sys
from pathlib import Path

import pytest

MISSING_PACKAGE = "pytest.importorskip('absent_package')"
MISSING_PROGRAM = "@pytest.mark.skipif(True, reason='needs tshark')\ndef test_program(): pass"
MISSING_DATA = "def test_data(): pytest.skip('needs the data in ../shared')"


@pytest.mark.parametrize(
    ("source", "ci", "expected"),
    [
        (MISSING_PACKAGE, "true", "1 error"),
        (MISSING_PROGRAM, "true", "1 error"),
        (MISSING_DATA, "true", "1 skipped"),
        (MISSING_PROGRAM, "", "1 skipped"),
    ],
)
def test_ci_fails_a_test_that_lacks_a_dependency(tmp_path, source, ci, expected):
    (tmp_path / "test_example.py").write_text(f"import pytest\n{source}\n")
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "pytest", "-p", "tests.required_dependencies"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert expected in result.stdout.splitlines()[-1]

"""The cases of `stand_in/`, which change torch for good, and so run in a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

CASES = Path(__file__).parent / "stand_in" / "cases.py"


@pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a real GPU")
@pytest.mark.parametrize("chosen", ["figures", "not figures"])
def test_on_the_stand_in_gpu(chosen):
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "--basetemp=cases", CASES, "-k", chosen]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr

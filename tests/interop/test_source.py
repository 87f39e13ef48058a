"""The manual's example of generated C, called from Python, as it is written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, executable


def test_the_manuals_lines_call_generated_c_through_ctypes(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/source.md").read_text(), re.DOTALL))
    path = f"{Path(executable('egrad')).parent}{os.pathsep}{os.environ['PATH']}"
    for line in blocks["console"].splitlines():
        subprocess.run(line.removeprefix("$ "), shell=True, check=True, cwd=tmp_path, env=os.environ | {"PATH": path})
    assert blocks["c"] in (tmp_path / "aim.h").read_text()
    subprocess.run([sys.executable, "-c", blocks["python"]], check=True, cwd=tmp_path)

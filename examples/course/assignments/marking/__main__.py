"""Mark any file as an assignment. The exit status is 0 only if every step is right."""

import argparse
import runpy
from pathlib import Path

from marking import ASSIGNMENTS, mark, show

parser = argparse.ArgumentParser(prog="python -m marking", description=__doc__)
parser.add_argument("assignment", choices=ASSIGNMENTS)
parser.add_argument("file", type=Path)
options = parser.parse_args()
if not options.file.is_file():
    parser.error(f"there is no file {options.file}")
marks = mark(options.assignment, runpy.run_path(str(options.file)))
show(marks)
raise SystemExit(marks[-1].status != "right")

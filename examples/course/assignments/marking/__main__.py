"""Mark any file as an assignment. The exit status is 0 only if every step is right."""

import argparse
import runpy
import traceback
from pathlib import Path

from marking import ASSIGNMENTS, mark, show

parser = argparse.ArgumentParser(prog="python -m marking", description=__doc__)
parser.add_argument("assignment", choices=ASSIGNMENTS)
parser.add_argument("file", type=Path)
options = parser.parse_args()
if not options.file.is_file():
    parser.error(f"there is no file {options.file}")
try:
    names = runpy.run_path(str(options.file))
except SyntaxError as error:  # our own frames in its traceback would only be in the way
    raise SystemExit("".join(traceback.format_exception_only(error)).rstrip()) from None
marks = mark(options.assignment, names)
show(marks)
raise SystemExit(marks[-1].status != "right")

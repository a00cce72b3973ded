import subprocess
import sys

CELLS = [
    "%load_ext nablam",
    '%%nablam\ntype shape = Square of float\nlet area (Square s) = s * s\nlet () = print "first"\n',
    "%%nablam --ad ref\nlet slope s = grad (fun s -> area (Square s)) s;;\n(slope 3.0, [|1|])\n",
    '%%nablam\nlet area = 1\nlet broken = 1 + "a"\n',
    "%%nablam m\nlet cube x = x * area (Square x)\n",
    "import nablam\n@nablam.function\ndef twice(x):\n    return 2 * x",
    "print(area(Square(4)), slope(5), m.cube(2), 'cube' in dir(), nablam.grad(twice)(1))",
]


def test_cells_in_ipython(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    (tmp_path / "cells.py").write_text(f"for cell in {CELLS!r}: get_ipython().run_cell(cell, store_history=True)")
    command = [sys.executable, "-m", "IPython", "--colors=nocolor", str(tmp_path / "cells.py")]
    printed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert printed.count("first") == 1, printed
    assert "(6.0, array([1]))" in printed
    assert ":3:18: type error" in printed and "Traceback" not in printed
    assert printed.endswith("16.0 10.0 8.0 False 2.0\n")

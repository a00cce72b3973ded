import pytest
from support import failure, output

from nablam.lang.diagnostics import Fault
from nablam.runtime.tables import read_csv


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_csv("t.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1,2.5\n-3,400",
        "\ufeff1,2.5\r\n-3,400\r\n",
        "x,y\r1,2.5\r-3,400\r",
        '"x","y"\n"1","2.5"\n"-3", "400" \n',
        "  x ,   y\n  1 ,  +2.5\n -3.\t,\xa04E2\n",
        "\n\nx,y\n\n1,2.5\n,\n   \n-3,400\n\n",
        "Results,,,\n,,,\nx,y,,\n1,2.5,,\n-3,400,,\n",
        "x,y\n1,2.5,\n-3,400\n",
        "2024 results\n1,2.5\n-3,400\n",
        "Tea, milk, sugar\n1,2.5\n-3,400\n",
        "2024-05-01\nRun,7\nSeed,3\nx,y\n(s),(m)\n---,---\n1,2.5\n-3,400\n",
        "Growth\ndose,10\n1,2.5\n-3,400\n",
        '# a comment\n"time\nin s",x1\n1,2.5\n-3,400\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    assert read(text) == [[1.0, 2.5], [-3.0, 400.0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n\n3,oops\n", 'line 4, column 2: "oops" is not a number'),
        ("1,2\ntotal,3\n", 'line 2, column 1: "total"'),
        ("1,2\n,3\n", "line 2, column 1: the cell is empty"),
        ("x,y,z\n1,2,\n3,4,\n", "line 2, column 3: the cell is empty"),
        ("1,2\n3\n", "line 2, column 2: no cell here, but line 1 has 2"),
        ("1,2\n1,234.5,6\n", "line 1, column 3: no cell here, but line 2 has 3"),
        ("1,1_0\n", "line 1, column 2"),
        # A damaged first row is not taken for a heading.
        ("1,oops\n3,4\n", "line 1, column 2"),
        ("NA,2\n3,4\n", "line 1, column 1"),
        (",2\n3,4\n", "line 1, column 1"),
        ("x,y\noops,2\n3,4\n", "line 2, column 1"),
        ("x,y\n#N/A,?\n3,4\n", "line 2, column 1"),
        ("x\n1O\n2\n", "line 2, column 1"),
        ("−1,−2e3\n3,4\n", "line 1, column 1"),
        ("name,x\nann,1\nbob,2\n", 'line 2, column 1: "ann"'),
        # Other conventions are named.
        ("x;y\n1;2\n", "line 2, column 1: .* semicolons"),
        ("x;y\n1,5;2,5\n", "line 2, column 2: .* semicolons"),
        ('"x";"y"\n"1";"2"\n', "semicolons"),
        ("1e3\t2\n", "tabs"),
        ("1  2\n", "spaces"),
        ('x,y\n"1,5","2,5"\n3,4\n', "line 2, column 1: .* decimal point"),
        ("celsius\n91,5\n-7,25\n", "line 2: .* decimal commas"),
        ("celsius\n91\n7,25\n", "line 2: .* decimal commas"),
        ("celsius\n9,05E+01\n-7,25E-01\n", "line 2: .* decimal commas"),
        ("metres\n990,25\n1.090,5\n", "line 2: .* decimal commas"),
        ("price\n1,200.50\n99.95\n2,000,000\n", "line 2: .* thousands"),
        ("", "no row of numbers"),
        ("x,y\n", "no row of numbers"),
        ("1,2\n".encode("utf-16"), "not UTF-8"),
        pytest.param('"x\n' + "1,2\n" * 50_000, "quote left open", id="open quote"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, message):
    with pytest.raises(Fault, match=message):
        read(text)


def test_a_missing_file_is_an_error_at_the_call(tmp_path):
    error = failure(f'let () = print 1\nlet rows = read_csv "{tmp_path.as_posix()}/none.csv"')
    assert (error.kind, error.span.line) == ("runtime", 2)
    assert "none.csv" in error.message


@pytest.mark.parametrize("options", [{"ad": "ref"}, {"ad": "tower"}, {"until": "mono"}])
def test_a_table_read_under_a_derivative_can_be_written(read, options):
    read("1,2\n3,4\n")
    program = """let f k = let t = read_csv "t.csv" in t.(0).(0) <- k * t.(1).(1); t.(0).(0) * t.(0).(1) * k
                 let () = print (grad f 2.0, diff f 2.0)"""
    assert output(program, **options) == "(32.0, 32.0)"

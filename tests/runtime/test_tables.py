import math

import pytest
from support import failure, output, stage

from nablam.cli.verify import outcome
from nablam.lang.diagnostics import Fault
from nablam.runtime.machine import MAX_DEPTH
from nablam.runtime.tables import read_csv, read_table, write_table


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, monkeypatch, warnings):
    monkeypatch.chdir(tmp_path)

    def read(text, *names, nan=False):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table("t.csv", [*names], nan, warnings.append) if names else read_csv("t.csv", warnings.append)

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
        "x;y\n1;2,5\n-3;400\n",
        "1,0;2,500\n-3,0;4,0E+02\n",
        'sep=;\nTea, hot\n"x";"y"\n"1";"2.5"\n-3;400;\n',
        "x\ty\n1\t2.5\n-3\t400.000\n",
        "x\ty\n1,000\t2,5\n-3\t400\n",
        "x,y\n-,-\n1,2.5\n-3,400\n",
        "x,y\n1/s,m2\n1,2.5\n-3,400\n",
        "x,y (°C)\r\n1,2.5\r\n-3,400\r\n".encode("cp1252"),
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
        ("x\ty\n1\t1,200\n", "line 2, column 2: .* thousands or of decimals"),
        ("x;y\n1;1.200\n", "line 2, column 2: .* thousands or of decimals"),
        ("x;y\n1,5;1.200\n", "line 2, column 2: .* thousands or of decimals"),
        ("x;y\n1.5;1,200\n", "line 2, column 2: .* thousands or of decimals"),
        ("x;y\n1;1 200\n", "line 2, column 2: .* thousands"),
        ("year,sales\n2020,1,200\n2021,1,300\n", "line 2, column 3: the row has 3 cells, but the heading .* has 2"),
        ("year,sales,\n2020,1,200\n", "line 2, column 3: the row has 3 cells"),
        ("Tea, milk, sugar\nyear,sales\n2020,1,200\n", "line 3, column 3: the row has 3 cells"),
        ("year,sales\n2019,900\n2020,1,200\n", "line 3, column 3: the row has 3 cells"),
        ("x,y\n1,2\nND,ND\n3,4\n", "line 3, column 1"),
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


@pytest.mark.parametrize("names", [(), ("x", "y")])
@pytest.mark.parametrize(
    ("skipped", "where"),
    [("", None), ("ND,ND\n", "line 3:"), ("s,°C\n\n<LOD,<LOD\n", "lines 3, 5:"), ("-,-\n", "line 3:")],
)
def test_what_is_skipped_below_the_heading_gets_a_warning(read, warnings, names, skipped, where):
    assert read(f"A title\nx,y\n{skipped}1,2\n", *names) == [[1, 2]]
    assert [where in warning for warning in warnings] == [True] * bool(where)


@pytest.mark.parametrize(
    "text",
    [
        "T °C,time\n2.5,1\n400,-3\n",
        'time;T °C;n\n1;2.5;a,1,2,3,4,5,6\n-3;400;"two\nlines"\n',
        'Title\nnote, TIME ,t °c,\n"a, b",1,2.5,\nc;d,-3,400\n',
        "who;time [s];T °C\nann;1;2,5\n;-3;400\n".encode("cp1252"),
        "Time\ttime\tT °C\tday\n7\t1\t2.5\t2024-05-01\n7\t-3\t400\n",
    ],
)
def test_columns_are_found_by_name(read, text):
    assert read(text, "time", "T °C") == [[1.0, 2.5], [-3.0, 400.0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nx,z\n1,2\n", 'no column "y": line 2 has "x", "z"'),
        ("1,2\n", 'no column "x"'),
        ("x,Y,Y\n1,2,3\n", 'column 3: this and column 2 are both named "y"'),
        ("y,x\n1,2\n,4\n", "line 3, column 1: the cell is empty"),
        ("x,y\n1,2\n3\n", "line 3, column 2: the cell is empty"),
        ("who,x,y\nann,ND,ND\nbob,1,2\n", 'line 2, column 2: "ND"'),
        ("x,y\noops,2\n", 'line 2, column 1: "oops"'),
        ("x,y\n2020,1,200\n", "the row has 3 cells"),
        ("", "is empty"),
        ('n,x,y\n"abc,1,2\nd,3,4\n"e",5,6\n', "line 2: .* quote left open"),
        ('x,y,n\n1,2,a\n3,4,"b\n5,6,c\n', "line 3: .* quote left open"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(read, text, message):
    with pytest.raises(Fault, match=message):
        read(text, "x", "y")


def test_missing_cells_are_nan_on_request_but_damaged_ones_are_not(read):
    assert (
        str(read("x,y\nND,<LOD\n1,\nn/a,2\n3\n", "x", "y", nan=True))
        == "[[nan, nan], [1.0, nan], [nan, 2.0], [3.0, nan]]"
    )
    with pytest.raises(Fault, match="line 3, column 2"):
        read("x,y\n1,2\n3,4O\n", "x", "y", nan=True)


def test_a_table_that_is_written_reads_back(read, backend, tmp_path):
    program = """let names = ["a, \\"b\\""; "θ;φ"; "10"]
                 let rows = [|[|0.1 + 0.2; -1.234; 5e-324|]; [|inf; 1e22; -0.0|]|]
                 let () = write_table "t.csv" names rows
                 let () = print (read_table "t.csv" names = rows, read_csv "t.csv" = rows)
                 let () = write_table "t.csv" ["x"] [||]
                 let () = print (read_table_with_nan "t.csv" ["X"], has_column "t.csv" "y")"""
    assert outcome(stage(program), [], MAX_DEPTH, backend) == ("(true, true)\n([||], false)\n", None)


@pytest.mark.parametrize(("names", "row"), [(["x", "x"], 2), (["x", ""], 2), (["1", "y"], 2), (["x", "y"], 3), ([], 0)])
def test_a_table_that_would_not_read_back_leaves_the_file_alone(read, names, row):
    read(f"{math.pi}\n")
    with pytest.raises(Fault):
        write_table("t.csv", names, [["1.0"] * row])
    assert read_csv("t.csv", print) == [[math.pi]]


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

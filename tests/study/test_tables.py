import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from asvfi import InputError, tables

COLUMNS = ["Mach number", "lift"]
VALUES = [[0.5, -1250.75], [1.25, 3e-4]]


def read(folder, text, columns=COLUMNS, **options):
    (folder / "runs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tables.read_table(folder / "runs.csv", columns, **options).values


@pytest.mark.parametrize(
    "text",
    [
        "Mach number,lift\n0.5,-1250.75\n1.25,3e-4\n",
        "\ufeffMACH NUMBER;Lift\r\n0,5;-1250,75\r\n1,25;3E-04\r\n;\r\n",
        "Wind tunnel, March 2026\n\nrun\tlift\tMach number\tnote\n1\t-1250.75\t0.5\tok\n\n2\t3.0D-4\t1.25\ta, b\n",
        '# "Mach number"  lift\n  0.5   \N{MINUS SIGN}1250.75\n# checked\n  1.25   .0003',
        'sep=,\n"Mach number", "lift",\n"0,5","-1250,75",\n"1,25","0,0003",\n',
        "Mach number|lift\n0.5|-1250.75\nMach number|lift\n1.25|3e-4\n",
    ],
    ids=["clean", "spreadsheet", "title", "fortran", "quoted", "appended"],
)
def test_a_table_as_people_save_it(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), VALUES)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=6),
    st.sampled_from(",;\t |"),
    st.booleans(),
)
def test_any_numbers_survive(tmp_path_factory, rows, separator, header):
    lines = [("1", "2")] * header + [map(repr, row) for row in rows]
    text = "\n".join(map(separator.join, lines))
    np.testing.assert_array_equal(read(tmp_path_factory.mktemp("table"), text, ["1", "2"], header=header), rows)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Mach number;lift\n1;1,250\n2;3\n", "line 2: the comma in '1,250' may mark decimals or thousands"),
        ("Mach number,lift\n0.5,1,250\n", "line 2 has 3 cells"),
        ("Mach number,lift,drag\n0.5,1,2\n0.6,1\n", "line 3 has 2 cells"),
        ("Mach number,lift\n0.5,1\n0.6,#DIV/0!\n", "line 3, column 'lift'"),
        ("Mach number,lfit\n0.5,1\n", "no column 'lift'. Is it 'lfit'"),
        ("Mach number,lift,lift\n0.5,1,2\n", "2 columns are named 'lift'"),
        ("run,Mach number,lift\n1,0.5,1\nTotal,0.5,1\n", "line 3 is a summary"),
        ("0.5,1\n0.6,2\n", "header: false"),
        ("Mach number,lift\n", "no rows"),
        ("Mach number,lift\n0.5,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_row_of_data_is_never_taken_for_a_header_of_numbers(tmp_path):
    with pytest.raises(InputError, match="header: false"):
        read(tmp_path, "5,6\n1,2\n3,4\n", ["1", "2"])


def test_the_decimal_mark_can_be_set_and_missing_cells_are_nan(tmp_path):
    values = read(tmp_path, "Mach number;lift\n1;1,250\n2;\n3;n/a\n", decimal=",")
    np.testing.assert_array_equal(values[:, 1], [1.25, np.nan, np.nan])


def test_netcdf(tmp_path):
    x = np.arange(6.0).reshape(3, 2)
    xr.Dataset({"x": (("run", "k"), x), "Lift": ("run", [7, 8, 9])}).to_netcdf(tmp_path / "runs.nc")
    table = tables.read_table(tmp_path / "runs.nc", ["x2", "lift"])
    np.testing.assert_array_equal(table.values, [[1, 7], [3, 8], [5, 9]])


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "runs.csv").open("wb") as file:
        file.truncate(tables.LARGEST_FILE + 1)
    with pytest.raises(InputError, match="limit of 500 MB"):
        tables.read_table(tmp_path / "runs.csv", COLUMNS)

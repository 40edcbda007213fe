"""Parameters from files, and the built-in models that take them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy import log, symbols

import asvfi
from asvfi import InputError, sector_tables
from asvfi.config.reading import load
from asvfi.jobs import model_plan
from asvfi.models.calibration import calibrate, default_sectors, find_model
from asvfi.models.equations import Equations, States
from asvfi.parameter_files import ParameterFile
from asvfi.solver import rounds

ROOT = Path(__file__).resolve().parents[2]
FLOWS = [[0.5, 0.25], [0.75, 2.0]]


def written(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.fixture
def own(tmp_path):
    """A copy of the config with four sectors, and its tables."""
    shutil.copytree(ROOT / "config/tables", tmp_path / "tables")
    return Path(shutil.copy(ROOT / "config/network_own.yaml", tmp_path))


def edit(config, table, old, new):
    path = config.parent / "tables" / table
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def declared(config, **parameters):
    config = model_plan.sized(load([config], {"parameters": parameters}))
    (case,) = config.cases.values()
    return config, case, rounds.declare(case)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("sector,share\nA b,0.5\nC,2\n", ["A b", "C"]),
        ('\ufeffMy table\r\n\r\nShare;Industry\r\n0,5;"A\nb"\r\n2,0;C\r\n', ["A b", "C"]),
        (",industry,share\n0,A b,0.5\n1,C,2\n", ["A b", "C"]),
        ("code,share\n211,0.5\n113FF,2\n", ["211", "113FF"]),
        ("other,share\n0.1,0.5\n0.2,2\n", None),
        ("share\n0.5\n2\n", None),
    ],
)
def test_a_column_is_read_with_its_names(tmp_path, text, names):
    found = sector_tables.by_sector(written(tmp_path, text), "share")
    assert (found.values.tolist(), found.names) == ([0.5, 2], names)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0.5,0.25\n0.75,2\n", None),
        ("Flows\n\n;b;A\nA;0,25;0,5\nB;2;0,75\n", ["A", "B"]),
        ('"A" "B"\n"A" 0.5 0.25\n"B" 0.75 2\n', ["A", "B"]),
        ("22,11\n11,0.25,0.5\n22,2,0.75\n", ["11", "22"]),
        (",22,11,\n11,0.25,0.5,\n22,2,0.75,\n", ["11", "22"]),
    ],
)
def test_a_matrix_is_read_with_its_columns_in_the_order_of_its_rows(tmp_path, text, names):
    found = sector_tables.matrix(written(tmp_path, text))
    assert (found.values.tolist(), found.names) == (FLOWS, names)


@given(rows=st.permutations(range(4)), columns=st.permutations(range(4)), separator=st.sampled_from(",;\t"))
def test_any_order_of_a_matrix_gives_the_same_entries(tmp_path_factory, rows, columns, separator):
    lines = [["", *(f"s {j}" for j in columns)]] + [[f"s {i}", *(f"{i}.{j}" for j in columns)] for i in rows]
    found = sector_tables.matrix(written(tmp_path_factory.mktemp("matrix"), "\n".join(map(separator.join, lines))))
    assert found.names == [f"s {i}" for i in rows]
    assert found.values.tolist() == [[float(f"{i}.{j}") for j in rows] for i in rows]


def test_tables_in_different_orders_give_the_same_model(own):
    before = declared(own)[2].declaration
    path = own.parent / "tables/materials.csv"
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header.upper(), *reversed(rows)]))
    assert declared(own)[2].declaration == before
    assert before.sector_names == ["Energy", "Manufacturing", "Construction", "Services"]
    assert before.matrices["materials_table"][1] == [0.25, 0.55, 0.55, 0.2]
    with pytest.raises(InputError, match="'rho' does not name its sectors"):
        declared(own, rho=[0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("materials.csv", "Energy,0.35,0.15", "Energy,0.35,0.16", "add up to 1.*'Manufacturing'.*materials.csv"),
        ("investment.csv", "Energy,0.2,0,0,0", "Energy,0.2,0,0,-0.0001", "negative share.*'Services'"),
        ("sectors.csv", "Services,0.7", "Services,0.6", "consumption_share must add up to 1.*sectors.csv"),
        ("materials.csv", "Energy", "Power", "'materials_table'.*'Power' is in .*materials.csv but not in"),
        ("materials.csv", "\nEnergy", "\nPower", "'Energy' is in the header but not in the first column"),
        ("materials.csv", "Construction,0.05,0.01,0,0.05\n", "", "materials.csv: it has 4 rows and 5 columns"),
        ("materials.csv", "0.01,0,", "0.01,,", "line 4, column 'Construction' has no finite number"),
        ("materials.csv", "0.4,0.7\n", "0.4,0.7\nTotal,1,1,1,1\n", "line 6: 'Total' is a summary"),
        ("sectors.csv", "Construction,0,0.15,0.5,0.12,0.015\n", "", "materials.csv has 4 sectors, and the case has 3"),
        ("sectors.csv", "Construction", "energy", "line 4: the sector 'energy' is named twice"),
        ("sectors.csv", "depreciation", "deprecation", "'delta'.*no column 'depreciation'. Is it 'deprecation'"),
    ],
)
def test_a_wrong_table_is_refused_by_name(own, table, old, new, message):
    edit(own, table, old, new)
    with pytest.raises(InputError, match=message):
        declared(own)


def test_the_us_tables_never_fill_in_for_one_that_the_user_forgot(own):
    own.write_text(own.read_text().replace("  rho: 0.7\n", ""))
    with pytest.raises(InputError, match=r"'rho'.*37 sectors.*the model's default: give your own"):
        declared(own)


def test_a_derived_parameter_cannot_be_set_or_rest_on_an_uncertain_one():
    model = find_model("network", 37)
    with pytest.raises(InputError, match="'steady_output' cannot be set"):
        calibrate(model, 37, {"steady_output": 1}, {})
    with pytest.raises(InputError, match="'beta' cannot be uncertain"):
        calibrate(model, 37, {}, {"beta": (0.9, 0.96)})


def test_only_a_change_of_the_numbers_or_names_repeats_the_solve(own):
    key = model_plan.solve_key(*declared(own))
    moved = shutil.copytree(own.parent, own.parent / "moved") / own.name
    edit(moved, "sectors.csv", ",", ";")
    assert model_plan.solve_key(*declared(moved)) == key
    edit(moved, "sectors.csv", "0.015", "0.016")
    assert model_plan.solve_key(*declared(moved)) != key


def test_a_path_by_period_does_not_set_the_sectors_and_must_be_in_order(tmp_path):
    a, c, wage = symbols("assets consumption wage")
    model = asvfi.Model(
        parameters={wage: asvfi.ByPeriod([1, 1, 1])},
        states={a: asvfi.State(1, 2)},
        controls={c: asvfi.Control(guess=1)},
        reward=log(c),
        transition={a: a + wage - c},
        discount=0.9,
        horizon=3,
    )
    given = {"wage": ParameterFile(file=written(tmp_path, "year,wage\n2020,1\n2025,3\n2030,2\n"))}
    assert default_sectors(model, given) == 2
    assert calibrate(model, 1, given, {}).by_period == {"wage": [1, 3, 2]}
    written(tmp_path, "year,wage\n2020,1\n2030,2\n2025,3\n")
    with pytest.raises(InputError, match="line 4: year 2025 follows 2030"):
        calibrate(model, 1, given, {})


def test_the_us_steady_state_has_the_published_labour():
    """The figure is that of the tests of SequenceJacobians.jl."""
    model = Equations(calibrate(find_model("network", 37), default_sectors("network", {}), {}, {}))
    rest = States(np.array([[np.ones(37), np.zeros(37)]]), np.empty((1, 0)))
    labor = model.fields(rest, model.guess(rest))["total_labor"]
    np.testing.assert_allclose(np.log(labor), -0.245118891298135, rtol=1e-13)


def test_a_network_on_a_users_tables_rests_at_its_steady_state_and_names_its_sectors(own, tmp_path):
    """One good has no consumer, and the materials are Cobb-Douglas."""
    tables = {name: str(value.file) for name, value in load([own]).parameters.items() if name not in ("rho", "delta")}
    others = {"rho": 0.7, "delta": [0.06, 0.1, 0.12, 0.06], "beta": 0.9, "elasticity": 1, "shock_scale": 0}
    solution = asvfi.solve("network", parameters=tables | others, accuracy={"target": 1e-3})
    solution.save(tmp_path / "solution.nc")
    solution = asvfi.load(tmp_path / "solution.nc")
    policy = solution.policy(capital=1, log_productivity=0)
    for name in "consumption", "labor", "materials", "next_capital":
        np.testing.assert_allclose(policy[name], 1, atol=2e-4)
    assert policy["investment"].sel(sector="Construction").item() == pytest.approx(0.12, rel=1e-3)
    for result in solution.dataset, solution.simulate(periods=2), solution.moments(periods=2, paths=2, burn_in=0):
        assert list(result["sector"].values) == ["Energy", "Manufacturing", "Construction", "Services"]

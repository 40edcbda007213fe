"""Config files as people type them: each gives the intended run, or an error that names the key."""

import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asvfi.config import reference
from asvfi.config.reading import load
from asvfi.config.schema import Config
from asvfi.errors import InputError

ROOT = Path(__file__).parents[2]


def read(text, encoding="utf-8", overrides=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "config.yaml"
        path.write_bytes(text.encode(encoding))
        return load([path], overrides)


@pytest.mark.parametrize("text", ["", "# nothing\n", "solver:\nparameters:\n"])
def test_every_key_is_optional(text):
    assert read(text).model_dump() == Config().model_dump()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_numbers_are_read_as_typed(encoding, newline):
    lines = ["name: 2024 # é", "sectors: 010", "solver: {tolerance: 1e-6}", "parameters: {a: 1E-2, b: '1', c: yes}"]
    config = read(newline.join(lines), encoding)
    assert (config.name, config.sectors, config.solver.tolerance) == ("2024", [10], 1e-6)
    assert repr(config.parameters) == "{'a': 0.01, 'b': 1.0, 'c': True}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sector: 3", "sector: unknown key. The nearest valid key is sectors"),
        ("beta: 0.9", "beta: unknown key. A model's parameter goes under `parameters`"),
        ("solver: {tolerence: 0.1}", "solver.tolerence: unknown key. The nearest valid key is tolerance"),
        ("max_sweeps: 3", "Did you mean solver.max_sweeps"),
        ("uncertain: {gamma: {low: 1, hihg: 2}}", "nearest valid key is high"),
        ("sectors: 0", "sectors: Input should be greater than 0"),
        ("sectors: [2, 2]", "sectors: a value is listed twice"),
        ("sectors: []", "sectors: "),
        ("sectors: true", "sectors: "),
        ("sectors: 2, 10", "sectors: .*'2, 10'"),
        ("method: [lifted, cubic]", "method.1: .*'lifted', 'linear' or 'full'"),
        ("parameters:\n  sigma: 0,01", "parameters.sigma: .*number.*'0,01'"),
        ("parameters: {sigma: .nan}", "parameters.sigma: .*finite"),
        ("seed: 1\nseed: 2", 'duplicate key "seed"'),
        ("sectors:2", "space after the colon"),
        ("solver:\n\trounds: 1", "line 2"),
        ("name: 1.10", "name: .*quotes"),
        ("model: absent.py:economy", "model: there is no file absent.py"),
        ("cluster: {ranks: 2, nodes: 3}", "2 ranks cannot fill 3 nodes"),
        ("cluster: {partition: 'a; touch b'}", "cluster.partition"),
        (f"sectors: {list(range(1, 101))}\nseed: {list(range(100))}", "10,000 cases"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_config_names_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "name", ["../up", "..", "/etc", "a/b", "a'b", 'a"b', "$(touch x)", "<script>", "{case}", "a\n"]
)
def test_unsafe_names_are_refused(name):
    for overrides in {"name": name}, {"scenarios": {name: {}}}:
        with pytest.raises(InputError, match="a name starts with"):
            load([], overrides)


@given(st.text(max_size=12) | st.text("a./ -", max_size=6))
def test_an_accepted_name_stays_inside_results(name):
    try:
        config = load([], {"name": name})
    except InputError as error:
        assert "name: " in str(error)
    else:
        assert config.folder.resolve().parent == config.results


@given(
    sectors=st.lists(st.integers(1, 5000), min_size=1, max_size=3, unique=True),
    seeds=st.lists(st.integers(0, 99), min_size=1, max_size=3, unique=True),
    scenarios=st.dictionaries(st.sampled_from("abc"), st.fixed_dictionaries({"beta": st.floats(0.1, 0.9)})),
)
def test_each_case_has_its_own_folder_and_settings(sectors, seeds, scenarios):
    config = load([], {"sectors": sectors, "seed": seeds, "scenarios": scenarios, "parameters": {"beta": 1, "eta": 2}})
    assert len(config.cases) == math.prod([len(sectors), len(seeds), max(len(scenarios), 1)])
    for folder, case in config.cases.items():
        method, size, *swept = folder.split("/")
        assert bool(swept) == (len(seeds) > 1 or bool(scenarios))
        scenario, seed = swept or [None, seeds[0]]
        assert (case.method, case.sectors, case.seed) == (method, int(size), int(seed))
        assert case.parameters == {"beta": 1, "eta": 2} | scenarios.get(scenario, {})


def test_overrides_replace_single_keys():
    solver = read("solver: {rounds: 1, max_sweeps: 3}", overrides={"solver": {"max_sweeps": "7"}}).solver
    assert (solver.rounds, solver.max_sweeps) == (1, 7)


def test_a_model_file_is_found_beside_the_config():
    assert load([ROOT / "config/template/config.yaml"]).model == f"{ROOT}/config/template/my_model.py:economy"


def test_a_warm_start_that_the_run_would_replace_is_refused(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/solution.nc").touch()
    with pytest.raises(InputError, match="inside this run's folder"):
        load([], {"results": tmp_path, "warm_start": tmp_path / "demo/solution.nc"})


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid_and_survive_the_trip_to_a_worker(path):
    config = load([path])
    assert Config.model_validate_json(config.model_dump_json()).model_dump() == config.model_dump()


def test_the_reference_page_is_current():
    assert (ROOT / "docs/configuration.md").read_text(encoding="utf-8") == reference.page(), "run `make docs`"

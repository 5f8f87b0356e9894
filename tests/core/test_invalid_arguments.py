"""Every public function raises a one-line error for a misspelled, missing, swapped or wrongly typed argument."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from public_names import PUBLIC

import retina_sim as rs
from retina_sim.core.signatures import validate_arguments

#: Classes that the package returns and users do not construct.
RESULT_CLASSES = (
    "Response",
    "Scene",
    "Accuracy",
    "SpikeTrains",
    "Fit",
    "Replication",
    "DendriticLogic",
    "MorphologyStatistics",
)
CALLABLES = {name: item for name, item in PUBLIC.items() if item.__name__ not in RESULT_CLASSES}
CIRCUIT, STIMULUS = rs.circuits.grayscale(), rs.stimuli.grating(side=8, steps=1)
COUNTS = pd.DataFrame({"cell": "C1", "direction_deg": [0, 180], "spike_count": [3, 1]})


def get_error_message(function, *args, **kwargs):
    with pytest.raises(rs.InputError) as error:
        result = function(*args, **kwargs)
        if inspect.isgenerator(result):
            next(result)
    assert "\n" not in str(error.value) and len(str(error.value)) < 500
    return str(error.value)


@pytest.mark.parametrize("name", CALLABLES)
def test_public_function_raises_one_line_error_for_invalid_arguments(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = CALLABLES[name]
    parameters = inspect.signature(function).parameters.values()
    named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    required = [item for item in named if item.default is item.empty]
    if len(named) == len(parameters):
        assert "'misspelt'" in get_error_message(function, *[None] * len(required), misspelt=1)
    if required:
        assert required[0].name in get_error_message(function)
        for invalid in (object(), np.zeros((2, 2), object), rs.circuits.adaptive):
            get_error_message(function, *[invalid] * len(required))
    elif named:
        get_error_message(function, **{named[0].name: STIMULUS})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.circuits.block("gaba", CIRCUIT), "not 'gaba'; the order is block(circuit, transmitter)"),
        (lambda: rs.circuits.silence(rs.circuits.grayscale, "bipolar"), "be a Circuit, not the function grayscale"),
        (lambda: rs.analysis.accuracy(STIMULUS), "response must be a Response, not a Stimulus"),
        (lambda: rs.analysis.tuning(COUNTS, permutation=9), "did you mean 'permutations'?"),
        (lambda: rs.learning.train(rs.learning.hua_cnn(), STIMULUS, 5), "schedule must be a Schedule, not 5"),
        (lambda: rs.load_response(None), "path must be text or a path, not None"),
        (lambda: rs.Imperfections(refractory_ms=2), "choose from noise_mv, jitter_ms,"),
        (lambda: rs.viz.on_off(COUNTS), "no column 'on_hz'; give the one that analysis.on_off returns"),
        (lambda: rs.viz.response_curve(COUNTS), "analysis.response_curve returns"),
        (lambda: rs.analysis.score(np.zeros(1, int), np.zeros(4, int)), "all of one shape"),
        (lambda: rs.circuits.Receptors("light").at(1, 0), "too many positional arguments"),
    ],
)
def test_error_message_names_the_cause(call, message):
    assert message in get_error_message(call)


def test_internal_error_propagates_when_arguments_are_valid():
    @validate_arguments
    def read_missing_attribute(circuit: rs.circuits.Circuit, scale: float, names: list[str] | None = None):
        return circuit.no_such_attribute

    with pytest.raises(AttributeError, match="no_such_attribute"):
        read_missing_attribute(CIRCUIT, np.int64(2), ("a",))


def test_argument_types_are_checked_before_the_function_runs():
    calls = []

    @validate_arguments
    def record_call(circuit: rs.circuits.Circuit):
        calls.append(circuit)

    assert "circuit must be a Circuit" in get_error_message(record_call, STIMULUS)
    assert not calls


def test_internal_error_propagates_when_an_argument_is_array_like(monkeypatch):
    def raise_error(*arguments):
        raise ZeroDivisionError("internal")

    monkeypatch.setattr("retina_sim.stimuli.stimulus._convert_array", raise_error)
    with pytest.raises(ZeroDivisionError, match="internal"):
        rs.Stimulus(np.zeros((2, 8, 8)), coords=pd.DataFrame({"label": [1]}))


def test_studies_exports_the_names_in_its_reference():
    assert {"compare", "reproduce", "run_sweep", "save_report"} <= set(dir(rs.studies))
    assert rs.studies.compare.compare is PUBLIC["studies.compare"]


def test_public_functions_can_be_pickled():
    for function in (rs.analysis.accuracy, rs.load_circuit, rs.analysis.tuning):
        assert pickle.loads(pickle.dumps(function)) is function

"""How a model file of an earlier format is brought up to date. See docs/architecture.md.

Only the last migration may be extended, and only until its format is released.
"""

from typing import Any

from runout.store import _format1
from runout.store._migration import Fields, Migration, Node

TO_FORMAT_2 = Migration(
    _format1.DICTS,
    renamed={
        "anomaly.baselines": {"stints": "campaigns"},
        "anomaly.input_schema": {"inspector": "image_detector"},
        "anomaly.mode_monitor": {"front": "preprocessor", "gauge": "scaler", "parts": "members"},
        "anomaly.model": {"intake": "schema"},
        "anomaly.monitor": {"watches": "ensembles"},
        "diagnose.network_model": {"codings": "binnings"},
        "diagnose.wear_model": {"intake": "schema", "gauge": "preprocessor"},
        "study.model": {"promise": "expected", "usual": "drift_reference"},
        "failure.model": {"plan": "schema", "coder": "encoder", "brief": "target"},
        "forecast.input_schema": {"clock": "grid"},
        "forecast.model": {"intake": "schema", "mixture": "blend", "recipe": "options"},
        "quality.model": {"aim": "target"},
        "quality.predictor": {"tuning": "calibration"},
        "wafers.model": {"library": "neighbours"},
        "wafers.predictor": {
            "aim": "target",
            "tuning": "calibration",
            "library": "neighbours",
            "panel": "members",
            "spotters": "second_pattern_trees",
        },
    },
    retired=(),
)


@TO_FORMAT_2.reshape("anomaly.mode_monitor", adds=["behaviour", "sensor_limit"])
def _no_behaviour(old: Fields) -> Fields:
    return {"behaviour": None, "sensor_limit": 0.0}


@TO_FORMAT_2.reshape("anomaly.operating_modes", adds=["conditions"])
def _no_conditions(old: Fields) -> Fields:
    return {"conditions": None}


@TO_FORMAT_2.reshape("diagnose.network_model", adds=["bad_states"], drops=["positive"])
def _diagnose_bad_states(old: Fields) -> Fields:
    return {"bad_states": () if old["positive"] is None else (old["positive"],)}


@TO_FORMAT_2.reshape("life.lifetime_schema", adds=["status_is_censoring"])
@TO_FORMAT_2.reshape("life.time_and_status", adds=["status_is_censoring"])
def _life_status(old: Fields) -> Fields:
    return {"status_is_censoring": False}


@TO_FORMAT_2.reshape("life.input_schema", adds=["covariates"])
def _no_covariates(old: Fields) -> Fields:
    return {"covariates": ()}


@TO_FORMAT_2.reshape("life.input_schema", adds=["log_rule"])
def _no_log_rule(old: Fields) -> Fields:
    return {"log_rule": None}


@TO_FORMAT_2.reshape("failure.input_schema", adds=["work_types"])
def _no_work_types(old: Fields) -> Fields:
    return {"work_types": None}


@TO_FORMAT_2.reshape("survival.degradation", adds=["pool", "relinearisations"])
def _law_alone(old: Fields) -> Fields:
    return {"pool": None, "relinearisations": 0}


@TO_FORMAT_2.reshape("survival.degradation_path", adds=["effects"])
def _no_effects(old: Fields) -> Fields:
    return {"effects": ()}


@TO_FORMAT_2.reshape("curves.model", adds=["error_codes"])
@TO_FORMAT_2.reshape("diagnose.network_model", adds=["error_codes"])
@TO_FORMAT_2.reshape("forecast.input_schema", adds=["error_codes"])
@TO_FORMAT_2.reshape("life.lifetime_schema", adds=["error_codes"])
@TO_FORMAT_2.reshape("wafers.model", adds=["error_codes"])
def _no_error_codes(old: Fields) -> Fields:
    return {"error_codes": {}}


@TO_FORMAT_2.reshape("features.feature_set", adds=["texts"])
def _no_free_text(old: Fields) -> Fields:
    return {"texts": ()}


@TO_FORMAT_2.reshape("read.column_type", adds=["unit"])
def _no_unit(old: Fields) -> Fields:
    return {}  # held as a dict that leaves out what is not set


@TO_FORMAT_2.reshape("schema.fleet", adds=["scan", "held_tags"])
def _tags_as_stamped(old: Fields) -> Fields:
    return {"scan": 0.0, "held_tags": ()}


@TO_FORMAT_2.reshape("schema.units", adds=["links"])
def _no_related_tables(old: Fields) -> Fields:
    return {"links": []}


@TO_FORMAT_2.reshape("read.options", adds=["link", "encoding", "time_format"])
def _no_later_options(old: Fields) -> Fields:
    return {"link": None, "encoding": None, "time_format": None}


@TO_FORMAT_2.reshape("forecast.arima_forecaster", adds=["spikes", "members", "weights"])
def _arima_alone(old: Fields) -> Fields:
    return {"spikes": None, "members": (), "weights": ()}


@TO_FORMAT_2.reshape("forecast.fit_options", adds=["members"])
def _no_linear_members(old: Fields) -> Fields:
    return {"members": ()}


@TO_FORMAT_2.reshape(
    "quality.model", adds=["inputs"], drops=["reading", "admission", "error_codes"]
)
def _quality_inputs(old: Fields) -> Fields:
    kept = {name: old[name] for name in ("reading", "error_codes")}
    return {"inputs": Node("schema.model_inputs", kept | {"selected": old["admission"]})}


@TO_FORMAT_2.reshape("study.model", adds=["input_checks", "gives_advice", "selection"])
def _no_input_checks(old: Fields) -> Fields:
    learned: Fields = {"form": {"types": {}, "positions": []}, "error_codes": {}}
    selection = Node("schema.selection", {"where": (), "derive": (), "valid": (), **learned})
    return {"input_checks": None, "gives_advice": True, "selection": selection}


@TO_FORMAT_2.reshape("study.model", adds=["record"])
def _no_record(old: Fields) -> Fields:
    return {"record": None}


@TO_FORMAT_2.reshape("study.model")
def _reference_without_leaks(old: Fields) -> Fields:
    """A failure model's reference named even the leaks that it left out, and never reads."""
    state, reference = old["state"], old["drift_reference"]
    if state.tag != "failure.model" or reference is None:
        return {}
    read = {gauge.fields["name"] for gauge in state.fields["encoder"].fields["gauges"]}
    fields = dict(reference.fields)
    kept = [place for place, name in enumerate(fields["names"]) if name in read]
    if len(kept) == len(fields["names"]):
        return {}
    for name in fields.keys() - {"sizes", "machines"}:
        own = fields[name]
        fields[name] = tuple(own[k] for k in kept) if isinstance(own, tuple) else own[..., kept]
    return {"drift_reference": Node(reference.tag, fields) if kept else None}


MIGRATIONS = (TO_FORMAT_2,)  # the first takes format 1
FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate(tree: Any, version: int, question: str) -> Any:
    """A tree of nodes that was saved in format ``version``, in the current format."""
    if version == 1:
        tree = _format1.tagged(tree, question)
    for migration in MIGRATIONS[version - 1 :]:
        tree = migration.apply(tree)
    return tree


@TO_FORMAT_2.reshape(
    "features.trace_segment", adds=["fine_size", "pattern_groups", "quantile_depth"]
)
def _no_fine_measures(old: Fields) -> Fields:
    return {"fine_size": 0, "pattern_groups": 0, "quantile_depth": 0}

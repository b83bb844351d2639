"""A model's shape as a written plan stores it, which anyone may have edited since."""

from gauge_batch.catalog.models.architecture import Architecture, Spec, build
from gauge_batch.catalog.models.inventory import ACTIVATIONS
from gauge_batch.catalog.models.mixers import MIXERS
from gauge_batch.schema.scenario import SCENARIO_COLUMNS


def checked_spec(spec: Spec) -> Spec:
    model = build(spec)
    counts = [number for run in model.layer_runs for number in run]
    for name, kind in Architecture.__annotations__.items():
        value = getattr(model, name)
        if kind in (int, float):
            counts.append(value / 1e3 if name == "tower_parameters" else value)
        if kind in (int, str, bool) and type(value) is not kind:
            raise TypeError(name)
    sized = (
        min(model.hidden, model.heads, model.vocab, model.layers, model.grouped_mlp_step) > 0 and model.layers <= 4096
    )
    lettered = model.mixers and model.ffns and set(model.mixers) <= set(MIXERS) and not model.ffns.strip("DE-")
    runs_fit = all(len(run) == 3 for run in model.layer_runs) and sum(run[0] for run in model.layer_runs) <= 4096
    formats = {model.quantised, model.expert_format, model.cache_format}
    known = model.activation in ACTIVATIONS and formats <= {"", *SCENARIO_COLUMNS["precision"].choices}
    if not (sized and lettered and runs_fit and known and all(0 <= count <= 2**27 for count in counts)):
        raise ValueError(spec)
    return spec

"""A checkpoint's quantisation settings become the mean bits of each part of the model, as it is stored."""

from collections import Counter
from typing import Any, NamedTuple

from gauge_batch.catalog.frameworks import formats
from gauge_batch.catalog.models.architecture import Spec, build
from gauge_batch.catalog.models.keys import Config
from gauge_batch.catalog.models.modules import Modules
from gauge_batch.schema.problems import CellError, printable, shorten

SCALE_BITS = 16
EVERY_MATRIX = "Linear"
_EXCLUSIONS = ("ignore", "exclude_modules", "modules_to_not_convert", "ignored_layers", "llm_int8_skip_modules")


class Scheme(NamedTuple):
    format: str = ""
    bits: float = 16  # with its scales
    block: int = 0
    weights_only: bool = False


def _usual(name: str, column: str = "bits", block: int = 0, weights_only: bool = False) -> Scheme:
    return Scheme(name, formats().filter(precision=name)[column].item(), block, weights_only)


def _grouped(name: str, bits: int, group: int | None, zero_point: bool) -> Scheme:
    if not 0 < bits <= 8:
        raise CellError("has an impossible number of bits")
    group = max(group or 0, 0)
    scales = (SCALE_BITS + bits * zero_point) / group if group else 0
    return Scheme(name if bits <= 4 else "int8", bits + scales, group, weights_only=True)


def _refusal(kind: object) -> CellError:
    return CellError(
        f"is quantised by {shorten(repr(kind))}, which is not modelled; use the base model and set precision"
    )


def _by_algorithm(settings: Config) -> Scheme:
    """As NVIDIA's Model Optimizer names them."""
    name = str(settings["quant_algo"]).upper()
    if "MXFP8" in name:
        return Scheme("fp8", 8 + 8 / 32)
    if "FP4" in name:
        return _usual("mxfp4" if "MXFP4" in name else "nvfp4", weights_only="A16" in name)
    if "AWQ" in name:
        return _grouped("awq", 4, settings.get("group_size", 128), False)
    if name.startswith(("FP8", "INT8")):
        return _usual(name.partition("_")[0].lower(), block=128 * ("_PB" in name))
    raise _refusal(name)


def _by_group(group: Config) -> Scheme:
    """As compressed-tensors describes them."""
    weights, alone = group["weights"], not group.get("input_activations")
    bits, size = weights["num_bits"], weights.get("group_size")
    if weights.get("type", "int") == "int":
        return _grouped("int4", bits, size, not weights.get("symmetric", True))
    if bits == 4:
        return _usual("mxfp4" if size == 32 else "nvfp4", weights_only=alone)
    block = (weights.get("block_structure") or [0])[-1]
    return Scheme("fp8", 8 + 8 / size) if size else _usual("fp8", block=block, weights_only=alone)


def _by_method(method: str, settings: Config) -> Scheme:
    if method in ("awq", "gptq"):
        return _grouped(method, settings.get("bits", 4), settings.get("group_size", 128), True)
    if method in ("fp8", "fbgemm_fp8"):
        return _usual("fp8", block=(settings.get("weight_block_size") or [0])[-1])
    if method in ("mxfp4", "mxfp8"):
        return _by_algorithm({"quant_algo": method})
    if method != "bitsandbytes":
        raise _refusal(method)
    if not settings.get("load_in_4bit"):
        return _usual("int8")
    return _usual("nf4", "training_bits" if settings.get("bnb_4bit_use_double_quant") else "bits")


def _assignments(method: str, settings: Config) -> list[tuple[str, Scheme]]:
    """Patterns with their schemes. Later ones win."""
    if listed := settings.get("quantized_layers"):
        schemes = {each["quant_algo"]: each for each in listed.values()}
        known = {name: _by_algorithm(each) for name, each in schemes.items()}
        return [(name, known[each["quant_algo"]]) for name, each in listed.items()]
    if method == "modelopt":
        return [(EVERY_MATRIX, _by_algorithm(settings))] * bool(settings.get("quant_algo"))
    if method == "compressed-tensors":
        groups = [group for group in (settings.get("config_groups") or {}).values() if group.get("weights")]
        found = [(target, _by_group(group)) for group in groups for target in group.get("targets") or [EVERY_MATRIX]]
        return sorted(found, key=lambda pair: pair[0] != EVERY_MATRIX)
    covered = [name for names in settings.get("modules_in_block_to_quantize") or [[EVERY_MATRIX]] for name in names]
    found = [(name, _by_method(method, settings)) for name in covered]
    for pattern, own in reversed((settings.get("dynamic") or {}).items()):  # GPTQModel's exceptions; the first wins
        scheme = Scheme() if pattern.startswith("-:") else _by_method(method, settings | own)
        found.append(("re:" + pattern.removeprefix("-:").removeprefix("+:"), scheme))
    return found


def _cache_format(settings: Config) -> str:
    named = settings.get("kv_cache_quant_algo") or settings.get("kv_cache_scheme") or ""
    if isinstance(named, dict):
        named = {("float", 8): "fp8", ("float", 4): "nvfp4"}.get((named.get("type", ""), named.get("num_bits", 0)), "")
    return named.lower() if named.lower() in ("fp8", "nvfp4") else ""


def read_quantisation(settings: Config, config: Config, spec: Spec) -> Spec:
    stated = settings.get("quant_method")
    method = "modelopt" if "quant_algo" in settings or str(stated).startswith("modelopt") else str(stated)
    modules = Modules(build(spec))
    # A checkpoint that was quantised again keeps its first format wherever the second passes over.
    rest = _by_method("fp8", settings) if stated == "fp8" and method == "modelopt" else Scheme()
    schemes = [Scheme(), *[rest] * (len(modules.all) - 1)]
    for pattern, scheme in _assignments(method, settings):
        for n in range(1, len(schemes)) if pattern == EVERY_MATRIX else modules.matching(pattern):
            schemes[n] = scheme
    unknown = []
    for pattern in dict.fromkeys(pattern for key in _EXCLUSIONS for pattern in settings.get(key) or ()):
        if not (found := modules.matching(pattern)) and modules.should_match(pattern):
            unknown.append(pattern)
        for n in found:
            schemes[n] = rest if n else Scheme()
    has_experts = any(module.part == "expert" for module in modules.all)
    for n, module in enumerate(modules.all):
        if module.part != "expert":
            schemes[n] = Scheme() if method == "mxfp4" and has_experts else schemes[n]
        elif method == "fp8" and (config | settings).get("expert_dtype") == "fp4":
            schemes[n] = _usual("mxfp4")
    summary = _summary(modules, schemes, method) | {"cache_format": _cache_format(settings)}
    if unknown and "quantised" in summary:
        summary["remark"] = (
            f"{len(unknown)} of the modules that the checkpoint leaves in 16 bits could not be placed, such as "
            f"{printable(shorten(unknown[0]))}, so the weights may be larger"
        )
    return {name: value for name, value in summary.items() if value}


def _summary(modules: Modules, schemes: list[Scheme], method: str) -> dict[str, Any]:
    weights, bits, packed, routed = Counter[str](), dict[str, float](), Counter[Scheme](), Counter[str]()
    for module, scheme in zip(modules.all, schemes, strict=True):
        weights[module.part] += module.weights
        bits[module.part] = bits.get(module.part, 0) + module.weights * scheme.bits
        if scheme.format:
            packed[scheme] += module.weights
            routed[scheme.format] += module.weights * (module.part == "expert")
    if not packed:
        return {}
    # An fp8 checkpoint goes by that name, though its experts may be narrower.
    main = max(packed, key=lambda scheme: (scheme.format == method, packed[scheme]))
    experts = max(+routed, key=routed.__getitem__, default=main.format)
    found = {f"{part}_bits": round(bits[part] / weights[part], 5) for part in weights}
    return {name: value for name, value in found.items() if (name, value) != ("head_bits", 16)} | {
        "quantised": main.format,
        "quantised_by": method,
        "expert_format": experts * (experts != main.format),
        "scale_block": max(scheme.block for scheme in packed),
        "weights_only": main.weights_only and "fp" in main.format,
    }

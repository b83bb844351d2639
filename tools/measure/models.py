"""A row's model, with random weights."""

import json
import re
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from rows import Row

DEVICE = "cuda"
LORA_TARGETS = {  # a fused projection stands in for the q and v inside it
    "all": "all-linear",
    "attention": r".*\.([qkvo]_proj|qkv_proj|q_[ab]_proj|kv_a_proj_with_mqa|kv_b_proj)",
    "qv": r".*\.(q_proj|v_proj|qkv_proj)",
}
# SDPA is what transformers runs unless told otherwise. It picks a fused kernel, but needs a mask for a sliding window.
ATTENTION = {"flash": "sdpa", "eager": "eager"}


def base(row: Row, configs: Path) -> Any:
    fields = json.loads((configs / f"{row['model'].replace('/', '--')}.json").read_text())
    if fields.pop("quantization_config", None) and "dequantize=True" not in row.get("launcher", ""):
        raise ValueError("cannot build a quantised checkpoint")
    config = transformers.AutoConfig.for_model(**fields)
    wide = row["precision"] == "float32" or row.get("mixed_precision") == "autocast"
    half = torch.float16 if row["precision"] == "float16" else torch.bfloat16
    named = re.search(r'attn_implementation="(\w+)"', row.get("launcher", ""))
    options = {
        "dtype": torch.float32 if wide else half,
        "attn_implementation": named[1] if named else ATTENTION[row["attention"]],
    }
    if row["precision"] in ("nf4", "int8"):
        return _quantised(row, config, options)
    with torch.device(DEVICE):
        return transformers.AutoModelForCausalLM.from_config(config, **options)


def _quantised(row: Row, config: Any, options: dict[str, Any]) -> Any:
    """Through the real loader. The 16-bit model need not fit, so its tensors are all views of one."""
    with torch.device("meta"):
        outline = transformers.AutoModelForCausalLM.from_config(config, **options)
    shapes = outline.state_dict()
    pool = torch.empty(max(x.numel() for x in shapes.values()), dtype=options["dtype"], device=DEVICE).normal_(0, 0.02)
    state = {
        name: pool[: x.numel()].view(x.shape) if x.ndim > 1 else torch.ones(x.shape, dtype=x.dtype, device=DEVICE)
        for name, x in shapes.items()
    }
    settings = transformers.BitsAndBytesConfig(
        load_in_8bit=row["precision"] == "int8",
        load_in_4bit=row["precision"] == "nf4",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=row["mode"] == "training",
        bnb_4bit_compute_dtype=options["dtype"],
        bnb_4bit_quant_storage=options["dtype"] if "quant_storage" in row.get("launcher", "") else None,
    )
    if outline.config.tie_word_embeddings:
        del state["lm_head.weight"]
    model = type(outline).from_pretrained(
        None, config=outline.config, state_dict=state, quantization_config=settings, device_map={"": DEVICE}, **options
    )
    for weight in model.parameters():
        if weight.untyped_storage().data_ptr() == pool.data_ptr():
            weight.data = weight.data.clone()
    return model


def build(row: Row, configs: Path) -> Any:
    model = base(row, configs)
    for name, weight in model.named_parameters():
        if re.search("vision|visual|audio|projector", name):
            weight.requires_grad_(False)
    if row["precision"] == "fp8":
        from torchao.float8 import convert_to_float8_training

        convert_to_float8_training(model, module_filter_fn=lambda _, name: name != "lm_head")
    if row.get("method") in ("lora", "qlora"):
        targets = LORA_TARGETS[row["lora_targets"]]
        lora = peft.LoraConfig(r=int(row["lora_rank"]), target_modules=targets, task_type="CAUSAL_LM")
        # all-linear reaches the routed experts of some families only.
        stacks = {".".join(name.split(".")[-2:]) for name, x in model.named_parameters() if x.ndim == 3}
        if row["lora_targets"] == "all":
            lora.target_parameters = sorted(name for name in stacks if name.startswith("experts.")) or None
        model = peft.get_peft_model(model, lora, autocast_adapter_dtype=row["mixed_precision"] != "pure")
    return model.train(row["mode"] == "training")


def loaded() -> None:
    """A checkpoint would load without the temporaries of random initialisation."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()

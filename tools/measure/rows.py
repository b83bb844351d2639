"""The rows that can be measured, and their defaults."""

Row = dict[str, str]
Figures = dict[str, float]

# The loop of our own runs these alone. A row with a `launcher` runs whatever that line says.
LOOP_CHOICES = {
    "framework": ("transformers",),
    "objective": ("sft",),
    "precision": ("bfloat16", "float32"),
    "optimizer": ("adamw", "adamw_foreach", "sgd", "sgd_momentum"),
    "method": ("full", "lora"),
    "loss": ("standard",),
    "offload": ("none",),
    "zero": ("0",),
}
CHOICES = {
    "mode": ("training", "inference"),
    "framework": ("transformers", "deepspeed"),
    "objective": ("sft", "dpo"),
    "precision": ("bfloat16", "float16", "float32", "fp8", "nf4", "int8"),
    "mixed_precision": ("pure", "autocast", "master"),
    "lora_targets": ("all", "attention", "qv"),
    "checkpointing": ("none", "full"),
    "attention": ("flash", "eager"),
    "allocator": ("default", "expandable_segments"),
    "gpus": ("1",),
}
COLUMNS = (
    *("id", "run", "family", "model", "mode", "framework", "objective", "precision", "mixed_precision", "batch_size"),
    *("sequence_length", "output_length", "grad_accum", "optimizer", "method", "lora_rank", "lora_targets"),
    *("checkpointing", "attention", "loss", "offload", "zero", "allocator", "gpu", "gpus", "metric", "value"),
    *("source", "note"),
)


def settle(given: Row) -> Row:
    """Spell out the defaults of docs/columns.md, and refuse what would be recorded without having been run."""
    row = {column: cell for column, cell in given.items() if cell}
    if unknown := [column for column in row if column not in (*COLUMNS, "launcher")]:
        raise ValueError(f"cannot measure {unknown}")
    row.setdefault("mode", "training" if "optimizer" in row or "method" in row else "inference")
    defaults = {"framework": "transformers", "precision": "bfloat16", "batch_size": "1", "sequence_length": "2048"}
    row = defaults | {"attention": "flash", "allocator": "default", "gpus": "1"} | row
    if row["mode"] == "inference":
        row.setdefault("output_length", str(min(256, int(row["sequence_length"]) // 2)))
        if not 1 < int(row["output_length"]) < int(row["sequence_length"]):
            raise ValueError("output_length must be above 1 and below sequence_length")
    else:
        if row.get("method") in ("lora", "qlora"):
            row = {"mixed_precision": "master", "lora_rank": "16", "lora_targets": "all"} | row
        elif row["framework"] == "deepspeed":
            row.setdefault("mixed_precision", "master")
        elif row.get("mixed_precision") == "master":
            raise ValueError("transformers keeps no master copy in full training")
        defaults = {"mixed_precision": "autocast", "optimizer": "adamw", "method": "full", "checkpointing": "none"}
        row = defaults | {"grad_accum": "1"} | row
    for column, allowed in (CHOICES | ({} if "launcher" in row else LOOP_CHOICES)).items():
        if column in row and row[column] not in allowed:
            raise ValueError(f"{column} is {row[column]!r}, not one of {', '.join(allowed)}")
    return row

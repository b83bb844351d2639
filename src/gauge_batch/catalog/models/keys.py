"""The keys under which a config.json states each count."""

from collections.abc import Mapping
from typing import Any

from gauge_batch.schema.problems import CellError

Config = dict[str, Any]
Keys = Mapping[str, str]  # a field of `Architecture`: its keys, of which the first that is there counts

MAX_LAYERS = 4096
SIZES = {
    "hidden": "hidden_size n_embd n_embed dim",
    "layers": "num_hidden_layers n_layer n_layers",
    "heads": "num_attention_heads n_head n_heads",
    "kv_heads": "num_key_value_heads n_kv_heads",
    "head_dim": "head_dim attention_head_dim",
    "mlp_width": "intermediate_size n_inner ffn_dim ffn_hidden_size hidden_dim",
    "vocab": "vocab_size",
    "context": "max_position_embeddings n_positions model_max_length",
}
EXPERTS = {
    "experts": "num_local_experts num_experts n_routed_experts moe_num_experts",
    "experts_per_token": "num_experts_per_tok experts_per_token num_experts_per_token top_k_experts moe_k moe_topk",
    "expert_width": "moe_intermediate_size expert_intermediate_size expert_hidden_dim",
    "expert_latent": "moe_latent_size routed_expert_hidden_size",
    "shared_experts": "n_shared_experts num_shared_experts moe_num_shared_experts num_shared_expert",
    "shared_width": "shared_expert_intermediate_size moe_shared_expert_intermediate_size shared_intermediate_size",
    "dense_first": "first_k_dense_replace num_dense_layers",
}
LATENT = {
    "kv_rank": "kv_lora_rank",
    "q_rank": "q_lora_rank",
    "nope_dim": "qk_nope_head_dim",
    "rope_dim": "qk_rope_head_dim",
    "value_dim": "v_head_dim",
}
STATE = {
    "state_heads": "mamba_num_heads linear_num_value_heads mamba_n_heads linear_num_heads",
    "state_head_dim": "mamba_head_dim linear_value_head_dim linear_head_dim",
    "state_size": "ssm_state_size mamba_d_state",
    "state_groups": "n_groups mamba_n_groups",
    "delta_key_heads": "linear_num_key_heads",
    "delta_key_dim": "linear_key_head_dim",
    "conv_kernel": "conv_kernel linear_conv_kernel_dim mamba_d_conv conv_L_cache",
}
INDEX = {
    "index_heads": "index_n_heads sparse_num_index_heads",
    "index_dim": "index_head_dim sparse_index_dim",
    "selected": "index_topk",
}
_NULL_MEANS_NONE = {"q_rank", "window", "shared_experts", "kv_heads"}
_MAY_BE_ZERO = {
    "dense_first", "experts", "experts_per_token", "shared_experts", "shared_width", "q_rank", "window",
    "expert_latent", "borrowing_layers", "layer_input_width",
}  # fmt: skip


def counts(config: Config, table: Keys) -> dict[str, int]:
    found = {}
    for name, keys in table.items():
        key = next((key for key in keys.split() if config.get(key) is not None), None)
        if key is None:
            if name in _NULL_MEANS_NONE and any(key in config for key in keys.split()):
                found[name] = 0
            continue
        value, low = config[key], 0 if name in _MAY_BE_ZERO else 1
        if isinstance(value, list) and value and value.count(value[0]) == len(value):  # once for each layer
            value = value[0]
        if type(value) not in (int, float) or not low <= value <= 2**27 or value % 1:
            raise CellError(f"has {key} = {str(value)[:40]}, which is not a usable count")
        found[name] = int(value)
    return found


def count(config: Config, keys: str, default: int) -> int:
    return counts(config, {"": keys}).get("", default)

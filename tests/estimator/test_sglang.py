"""SGLang's pools, against figures worked by hand from its pool_configurator.py and the models' configs."""

import pytest

ROW = {"framework": "sglang", "gpu": "h200", "sequence_length": 16_384, "max_batched_tokens": 1024}


@pytest.mark.parametrize(("row", "request_bytes"), [
    # 32 layers of 8 heads of 128. All are sliding, so none gets a sliding pool.
    ({"model": "mistralai/Mistral-7B-v0.1"}, 16_384 * 32 * 2 * 8 * 128 * 2),
    # 10 full and 52 sliding layers of 16 heads of 128, with a window of 1,024.
    ({"model": "google/gemma-3-27b-it"}, (10 * 16_384 + 52 * (1024 + 128 + 2)) * 2 * 16 * 128 * 2),
    ({"model": "google/gemma-3-27b-it", "gpu": "mi300x"}, 62 * 16_384 * 2 * 16 * 128 * 2),
    # 35 layers of 2 heads of 256, of which 15 read another's cache.
    ({"model": "google/gemma-3n-E4B-it"}, 35 * 16_384 * 2 * 2 * 256 * 2),
    # 520 tokens take nine pages of 64.
    ({"model": "llama-3.1-8b", "gpu": "b200", "sequence_length": 520}, 576 * 32 * 2 * 8 * 128 * 2),
    # 44 layers, each with 2 heads of 128 and a state of 24 × 128 × 256 in 32 bits.
    ({"model": "tiiuae/Falcon-H1-7B-Instruct", "sequence_length": 512},
     44 * (512 * 2 * 2 * 128 * 2 + 24 * 128 * 256 * 4)),
    # The draft's 24 layers are as wide as the model's 64, and it drafts 3 tokens ahead.
    ({"model": "Qwen/Qwen2.5-32B", "draft_model": "Qwen/Qwen2.5-0.5B"}, (64 + 24) * 16_387 * 2 * 8 * 128 * 2),
])  # fmt: skip
def test_what_one_more_request_takes_of_the_pool(estimate, row, request_bytes):
    four, five = estimate({"batch_size": 4}, {"batch_size": 5}, **ROW | row)
    assert five["peak_allocated_bytes"] - four["peak_allocated_bytes"] == pytest.approx(request_bytes, rel=0.02)


def test_a_heads_tokens_take_the_context_past_the_length_at_which_amd_gets_less(estimate):
    row = ROW | {"model": "llama-3.1-70b", "gpu": "mi300x", "batch_size": 10, "draft_model": "eagle"}
    within, past = estimate({"sequence_length": 8188}, {"sequence_length": 8192}, **row)
    assert (within["verdict"], past["verdict"]) == ("fits", "no")

"""Run inside llm-analysis's own environment: prints its single evaluations a second."""

import logging
import time

from llm_analysis.analysis import LLMAnalysis
from llm_analysis.config import (
    ParallelismConfig,
    get_dtype_config_by_name,
    get_gpu_config_by_name,
    get_model_config_by_name,
)

EVALUATIONS = 10_000

# It gets every advantage: no logging, no start-up time, and its configurations loaded once.
logging.disable(logging.CRITICAL)
model = get_model_config_by_name("decapoda-research_llama-7b-hf")
gpu, dtype = get_gpu_config_by_name("a100-sxm-80gb"), get_dtype_config_by_name("w16a16e16")
start = time.perf_counter()
for n in range(EVALUATIONS):
    analysis = LLMAnalysis(model, gpu, dtype, ParallelismConfig(tp_size=2))
    if n % 2:
        analysis.inference(batch_size_per_gpu=1 + n % 4, seq_len=128 + n % 1000, num_tokens_to_generate=32)
    else:
        analysis.training(batch_size_per_gpu=1, seq_len=128 + n % 500, total_num_tokens=10**9)
print(EVALUATIONS / (time.perf_counter() - start))

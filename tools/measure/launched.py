"""Training as a launcher line starts it: its flags go to the Trainer, or to TRL's where the line says so."""

import os
import shlex
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import datasets
import models
import tokenizers
import torch
import transformers
import trl
from loops import now
from rows import Figures, Row

WARM_STEPS = 2  # the first makes the optimizer's state, and the second is the first to run beside it
TIMED_S = 2.0
ONE_RANK = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.ends.append(now())
        control.should_training_stop |= self.ends[-1] - self.ends[:WARM_STEPS][-1] > TIMED_S

    @property
    def step_s(self) -> float:
        timed = self.ends[WARM_STEPS - 1 :]
        return statistics.median(end - start for start, end in pairwise(timed))


def train(row: Row, configs: Path, repeats: int) -> Figures:
    words = shlex.split(row["launcher"], comments=True)
    if "torchrun" in words:
        os.environ.update(ONE_RANK, MASTER_PORT=str(20000 + os.getpid() % 10000))
    flags = [*words[words.index("train.py") + 1 :], "--max_steps", str(WARM_STEPS + repeats), "--learning_rate", "1e-6"]
    flags += ["--output_dir", tempfile.mkdtemp(), "--save_strategy", "no", "--disable_tqdm", "true"]
    sequences, length = int(row["batch_size"]) * int(row["grad_accum"]), int(row["sequence_length"])
    pairs = row.get("objective") == "dpo"
    make = _preferences if pairs else _chunked if "SFTTrainer" in row["launcher"] else _next_token
    trainer = make(row, configs, flags, sequences * (WARM_STEPS + repeats), length)
    trainer.add_callback(clock := Clock())
    models.loaded()
    trainer.train()
    return {"tokens_per_s_per_gpu": round((1 + pairs) * sequences * length / clock.step_s, 1)}


def _tokens(model: Any, *shape: int) -> torch.Tensor:
    return torch.randint(model.config.get_text_config().vocab_size, shape)


def _next_token(row: Row, configs: Path, flags: list[str], count: int, length: int) -> Any:
    (arguments,) = transformers.HfArgumentParser(transformers.TrainingArguments).parse_args_into_dataclasses(flags)
    model = models.build(row, configs)
    data = [{"input_ids": x, "labels": x, "attention_mask": torch.ones_like(x)} for x in _tokens(model, count, length)]
    return transformers.Trainer(model, arguments, train_dataset=data)


def _tokenizer() -> Any:
    """TRL asks for one, though the data is tokenised."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"end": 0}, "end"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end")


def _chunked(row: Row, configs: Path, flags: list[str], count: int, length: int) -> Any:
    (arguments,) = transformers.HfArgumentParser(trl.SFTConfig).parse_args_into_dataclasses(flags)
    model = models.build(row, configs)
    data = datasets.Dataset.from_dict({"input_ids": _tokens(model, count, length).numpy()})
    return trl.SFTTrainer(model, arguments, train_dataset=data, processing_class=_tokenizer())


def _preferences(row: Row, configs: Path, flags: list[str], count: int, length: int) -> Any:
    """The prompts are short, so that nearly every token is scored."""

    class Tokenised(trl.DPOTrainer):
        def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
            return dataset

    (arguments,) = transformers.HfArgumentParser(trl.DPOConfig).parse_args_into_dataclasses(flags)
    model = models.build(row, configs)
    reference = models.base(row, configs) if row["method"] == "full" else None
    lengths = {"prompt_ids": 16, "chosen_ids": length - 16, "rejected_ids": length - 16}
    data = datasets.Dataset.from_dict({name: _tokens(model, count, n).numpy() for name, n in lengths.items()})
    return Tokenised(model, reference, arguments, train_dataset=data, processing_class=_tokenizer())

"""The throughput that counts, which is the user's where they measured one; what it rests on; and its error bands."""

import polars as pl

from gauge_batch.estimator.steps.rates import Rate
from gauge_batch.schema.constants import Constant, Evidence, Yours
from gauge_batch.schema.expressions import most, text, when
from gauge_batch.schema.facts import Gpu, Recipe
from gauge_batch.schema.outputs import EVIDENCE, Figure, Trust
from gauge_batch.schema.quantity import RATIO, TEXT, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row

YOURS_BELOW = 0.7  # of the doubt: where the user's runs leave more, the speed still rests mostly on others'
WIDEST_BAND = 0.8


class Throughput(Figure, Trust):
    estimated_tokens_per_s_per_gpu = varies("The throughput that the formulas give.")
    longest_part = varies("What takes most time.", TEXT)
    tokens_per_s_per_gpu = redefine(
        pl.coalesce(
            Row.measured_tokens_per_s_per_gpu,
            when(Rate.plain_flops_per_s.is_not_null(), estimated_tokens_per_s_per_gpu, None)
            / Recipe.measured_factor.fill_null(1.0),
        )
    )
    timed = flag(
        tokens_per_s_per_gpu.is_not_null(), "Whether there is a speed; a GPU may publish no rate for a format."
    )
    bound = redefine(text(timed, longest_part))
    speed_runs = varies("Measured figures of speed on this GPU, in this mode.", "runs")
    related_runs = varies("Measured figures of speed on GPUs of its generation, in this mode.", "runs")
    published_code = formula(
        when(speed_runs > 0, 1, when(related_runs > 0, 2, 3)),
        "What published runs there are: 1 of this GPU, 2 of its relatives, 3 none.",
        "code",
    )
    is_stated = flag(Row.measured_tokens_per_s_per_gpu.is_not_null(), "Whether the row gives its own throughput.")
    is_yours = flag(Yours.doubt_share < YOURS_BELOW, "Whether the user's runs on this GPU are near.")
    evidence_code = formula(when(is_stated | is_yours, 0, published_code), "That, or 0 for the user's runs.", "code")
    evidence = redefine(text(timed, evidence_code.replace_strict(dict(enumerate(EVIDENCE)), return_dtype=pl.String)))
    unmeasured_factor = formula(1.0, "Widens the bands of a kind of work that no close run has timed.")
    doubt_factor = formula(
        most(
            when(published_code == 1, 1.0, when(published_code == 2, Constant.related_factor, Constant.spec_factor)),
            unmeasured_factor,
        )
        * Yours.doubt_share,
        "Scales both bands, by the evidence.",
    )
    usual_speed_band = varies("Half-width of the error band on the speed of a measured GPU.", RATIO)
    usual_rival_band = varies("A measured GPU's share of the error in a comparison.", RATIO)
    speed_band = redefine(
        when(timed, when(is_stated, 0.0, (usual_speed_band * doubt_factor).clip(0, WIDEST_BAND)), None)
    )
    rival_band = redefine(when(timed, when(is_stated, 0.0, usual_rival_band * doubt_factor), None))


class TrainingBand(Throughput, only="training"):
    speed_runs = redefine(Evidence.training_speed_runs)
    related_runs = redefine(Evidence.training_related_runs)
    usual_speed_band = redefine(Constant.training_speed_band)
    usual_rival_band = redefine(Constant.training_rival_band)
    unmeasured_factor = redefine(when((Row.objective != "sft") | (Row.offload != "none"), Constant.untimed_factor, 1.0))


class ServingBand(Throughput, only="inference"):
    speed_runs = redefine(Evidence.inference_speed_runs)
    related_runs = redefine(Evidence.inference_related_runs)
    usual_speed_band = redefine(Constant.inference_speed_band)
    usual_rival_band = redefine(Constant.inference_rival_band)
    unmeasured_factor = redefine(
        when(
            (Row.pp > 1)
            | (Row.tp * Row.attention_dp > Gpu.link_domain)
            | Recipe.assumes_acceptance
            | (Row.prefill_gpus > 0),
            Constant.untimed_factor,
            1.0,
        )
    )

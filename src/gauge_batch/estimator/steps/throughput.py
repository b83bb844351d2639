"""The throughput that counts, which is the user's where they measured one, and its error band."""

import polars as pl

from gauge_batch.estimator.steps.rates import Rate
from gauge_batch.schema.constants import Constant, Evidence
from gauge_batch.schema.expressions import most, text, when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import RATIO, TEXT, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row

WELL_MEASURED_RUNS = 10


class Throughput(Figure):
    estimated_tokens_per_s_per_gpu = varies("The throughput that the formulas give.")
    longest_part = varies("What takes most time.", TEXT)
    tokens_per_s_per_gpu = redefine(
        pl.coalesce(
            Row.measured_tokens_per_s_per_gpu,
            when(Rate.plain_flops_per_s.is_not_null(), estimated_tokens_per_s_per_gpu, None),
        )
    )
    timed = flag(
        tokens_per_s_per_gpu.is_not_null(), "Whether there is a speed; a GPU may publish no rate for a format."
    )
    bound = redefine(text(timed, longest_part))
    speed_runs = varies("Measured figures of speed on this GPU, in this mode.", "runs")
    related_runs = varies("Measured figures of speed on GPUs of its architecture, in this mode.", "runs")
    evidence_code = formula(
        when(Row.measured_tokens_per_s_per_gpu.is_not_null(), 0, when(speed_runs > 0, 1, when(related_runs > 0, 2, 3))),
        "What the speed rests on: 0 your measurement, 1 runs of this GPU, 2 of its relatives, 3 the data sheet.",
        "code",
    )
    thin_evidence_factor = formula(
        when(speed_runs < WELL_MEASURED_RUNS, Constant.speed_band_factor, 1.0), "Widens the band of such a GPU."
    )
    estimate_band = varies("Half-width of the error band on the estimated speed.", RATIO)
    speed_band = redefine(when(timed, when(Row.measured_tokens_per_s_per_gpu.is_null(), estimate_band), None))


class TrainingBand(Throughput, only="training"):
    speed_runs = redefine(Evidence.training_speed_runs)
    related_runs = redefine(Evidence.training_related_runs)
    estimate_band = redefine(Constant.training_speed_band * Throughput.thin_evidence_factor)


class ServingBand(Throughput, only="inference"):
    speed_runs = redefine(Evidence.inference_speed_runs)
    related_runs = redefine(Evidence.inference_related_runs)
    estimate_band = redefine(
        Constant.inference_speed_band
        * most(
            Throughput.thin_evidence_factor,
            when((Row.pp > 1) | (Row.tp > Gpu.link_domain), Constant.unmeasured_layout_factor),
        )
    )

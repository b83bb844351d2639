"""Whether the device multiplies in the weights' format, or only stores it."""

from gauge_batch.schema.expressions import when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.quantity import Quantities, flag, formula
from gauge_batch.schema.scenario import Row


class Native(Quantities):
    gpu_named = flag(Gpu.capacity_bytes.is_not_null(), "Whether the row is placed on a GPU.")
    is_bfloat16 = flag(Row.precision == "bfloat16", "Whether the weights are in bfloat16.")
    is_fp8 = flag(Row.precision == "fp8", "Whether the weights are in fp8.")
    is_fp4 = flag(Row.precision.is_in(["mxfp4", "nvfp4"]), "Whether the weights are in a 4-bit float.")
    native_tflops = formula(
        when(is_fp8, Gpu.fp8_tflops, when(is_fp4, Gpu.fp4_tflops, None)),
        "The GPU's rate in the weights' narrow float; null if it has none.",
    )
    native_format = flag(when(gpu_named, native_tflops.is_not_null(), None), "Whether it multiplies in that float.")

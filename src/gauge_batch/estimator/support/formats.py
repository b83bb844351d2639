"""Who made the device, and whether it multiplies in the weights' format or only stores it."""

from gauge_batch.schema.expressions import when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.quantity import Quantities, flag, formula
from gauge_batch.schema.scenario import Row


class Native(Quantities):
    gpu_named = flag(Gpu.capacity_bytes.is_not_null(), "Whether the row is placed on a GPU.")
    is_amd = flag(Gpu.vendor.eq_missing("amd"), "Whether the GPU is AMD's.")
    is_intel = flag(Gpu.vendor.eq_missing("intel"), "Whether the GPU is Intel's.")
    is_nvidia = flag(~(is_amd | is_intel), "Whether the GPU is taken for NVIDIA's, as any other is.")
    is_bfloat16 = flag(Row.precision == "bfloat16", "Whether the weights are in bfloat16.")
    is_fp8 = flag(Row.precision == "fp8", "Whether the weights are in fp8.")
    is_mxfp4 = flag(Row.precision == "mxfp4", "Whether the weights are in mxfp4.")
    is_nvfp4 = flag(Row.precision == "nvfp4", "Whether the weights are in nvfp4, which others than NVIDIA emulate.")
    native_tflops = formula(
        when(is_fp8, Gpu.fp8_tflops, when(is_mxfp4 | (is_nvfp4 & is_nvidia), Gpu.fp4_tflops, None)),
        "The GPU's rate in the weights' narrow float; null if it has none.",
    )
    native_format = flag(when(gpu_named, native_tflops.is_not_null(), None), "Whether it multiplies in that float.")

"""Speculative decoding: a step drafts tokens one by one, and the model then verifies them together."""

from gauge_batch.estimator.memory.extras import Draft
from gauge_batch.estimator.steps.rates import Rate
from gauge_batch.estimator.steps.serving import PerToken, Served
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import when
from gauge_batch.schema.facts import Drafter, Shape
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row


class Ahead(Quantities, only="decodes"):
    """As without a draft."""

    verified_tokens = formula(1.0, "That the model takes for each request in a step.")
    yielded_tokens = formula(1.0, "That a step yields for each request.")
    drafted_token_s = formula(0.0, "One token against the draft's layers.")
    drafted_cache_bytes = formula(0.0, "What drafting reads in a step, for each token in a request's cache.")
    drafted_expert_bytes = formula(0.0, "What it would read in a step, if it touched all of a head's experts.")
    drafting_request_s = formula(0.0, "Drafting's products in a step, for each request.")
    drafting_fixed_s = formula(0.0, "Drafting's reads of weights and its fixed time, in a step.")


class Drafting(Ahead, only="decodes engine"):
    verified_tokens = redefine(1 + Draft.ahead_tokens)
    yielded_tokens = redefine(Row.acceptance_length.fill_null(1.0))
    drafted_token_s = redefine(
        when(
            Draft.is_separate,
            Drafter.active_parameters / Served.ranks * PerToken.parameter_s,
            when(Draft.is_head, PerToken.matmul_token_s / Shape.blocks),
        )
    )
    drafted_cache_bytes = redefine(Draft.ahead_tokens * Draft.draft_cache_elements * Served.element_bytes)
    drafted_expert_bytes = redefine(Draft.ahead_tokens * Draft.draft_expert_bytes)
    drafting_request_s = redefine(
        Draft.ahead_tokens * (drafted_token_s + when(Draft.is_head, Served.rank_head_parameters * PerToken.parameter_s))
    )
    drafting_fixed_s = redefine(
        Draft.ahead_tokens
        * (
            (Draft.draft_dense_bytes + when(Draft.is_head, PerToken.head_bytes)) / Rate.bytes_per_s
            + Drafter.layers.fill_null(1.0) * (PerToken.model_floor_s + PerToken.link_step_s) / Shape.blocks
            + Constant.draft_step_us / 1e6
        )
    )

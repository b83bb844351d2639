"""Whether a column that is not ours sounds as if it bears on the answer."""

import re

import polars as pl

from gauge_batch.schema.source import OFFERS_SHEET
from gauge_batch.sheets.grid import FAULT, shown_text

PRICE_HEADER = re.compile(
    r"(?i).{0,20}(\b(price|pricing|quote|cost|rate|amount|monthly|hourly|usd|eur)s?\b|[$€£] ?/).{0,20}"
)
TO_OFFERS = f"put them on a tab named {OFFERS_SHEET}, or in a file for --offers"
_ALWAYS = re.compile(
    r"\b(tok(en)?s?|latenc\w+|throughput|batch\w*|seq\w*|context|ctx|len(gth)?s?|gpus?|(num|number of) nodes|nodes"
    r"|precision|quant(i[sz]\w+)?|dtype|bits|users?(?! (name|id|story))|concurren\w+|[qr]p[smhd]|tps|tpm|traffic|load"
    r"|req(uest)?s|parallel\w*|[dtpe]p|epochs?|steps|deadline|budget|v?ram|memory|kv|cach(e\w*|ing)|q?lora|optimi[sz]er"
    r"|checkpoint\w+|recompute|offload\w*|zero|fsdp|shard\w*|ttft|tpot|itl|e2el?|sl[ao]|replicas?|price|usd|rent"
    r"|param(eter)?s|layers|experts|draft|specul\w+|samples|examples|dataset size|growth|response time|training"
    r"|cagr|yoy|frequency"
    r"|fine ?tun\w+|hardware|accelerators?|p9\d+|percentile|start|end|adapters?|owned|servers|currency|discounts?"
    r"|spot|preemptible|qty|quantity|form factor|peft|[io]sl|interconnect|nvlink|infiniband|instance type|att(n|ention)"
    r"|up ?front|prepa\w+|fees?|moq|min(imum)? (order|commit\w*|term|qty|quantity))\b|^(units?|uom|per|basis|reserved)$"
)
# Over names or prose these are ordinary words.
_OVER_FIGURES = re.compile(
    r"\b(per (s|sec\w*|min\w*|h|hr|hour|day|week|month|year|request|node)|hourly|daily|weekly|monthly"  # a rate
    r"|queries|prompts|messages|sessions|seats|clients|streams|threads|agents|[dmw]aus?|ccus?|vus|simultaneous"  # load
    r"|calls|tenants|customers|peak|burst|volume|goodput|images|resolution|turns|chunks|beams|best of|input output"
    r"|iterations|iters|rows|corpus|days|weeks|hours|duration|wall ?time|time (limit|to)|wait(ing)? time|due"  # time
    r"|cards|devices|nnodes|nproc|[ae]?tp|sp|[aw]bits|(block|group) size|swap|accum\w*|window"  # layout and memory
    r"|instances?|copies|speed|runs|month"
    r"|uptime|availability|redundancy|headroom|utili[sz]ation|duty|spend|(cost|power) (cap|limit))\b"
)
_OVER_SWITCHES = re.compile(
    r"\b(b?fp?(4|8|16|32)|tf32|int[48]|amp|flash|fa[23]|ckpt|packing|prefill|decod\w+|eager|compile|ha|redundant)\b"
)
# Across the top of a matrix: lengths or years, batches, formats, GPUs.
_A_VALUE = re.compile(r"\d+k?|(bs?|mbs|tp) ?\d+|b?fp?(4|8|16|32)|int[48]|awq|gptq|(g?[abh][1-3]00|l40s|mi\d{3}x)( .*)?")
_A_LAYOUT = r"(?i)\b(\d+ ?[x×] ?(g?[abh][1-3]00|l40s?|mi\d{3})|[tpe]p ?=? ?\d+\b)"
# Beside a price nearly every figure is a term of the deal, so there it is the harmless ones that are listed.
_AMOUNT = r"^[^\pL\d]*(\pL{3} ?)?\d[\d.,' ]*[^\d]{0,12}$"
_NO_TERM = re.compile(
    r"^$|\b(no|nr|num(ber)?|id|ref\w*|code|line|item|row|po|quote|phone|tel|zip|year|rank|priority|score|rating|version"
    r"|date|valid|expir\w+|zone|cost cent\w+|v?cpus?|cores|disks?|ssd|nvme)\b"
)
_OF_THE_DEAL = re.compile(
    r"\b(price|cost(?! cent)|quote$|reserved|deposit|support|units|servers|years|year \d|\d year)\b"
)
_TERMS = re.compile(
    r"\b(lead time|delivery|availability|stock|network|fabric|tenancy|mig|interruptible|refurb\w*|vat|tax\w*)\b"
)


def bears_on_answer(header: str, values: pl.Series, beside_prices: bool) -> bool:
    """Prose is no setting, whatever it is headed."""
    if values.str.contains(f"^{FAULT}.*{FAULT}(dict|list)$").any():  # a program's object, with fields of its own
        return True
    values = pl.select(shown_text(pl.lit(values))).to_series()
    if values.str.contains(r"\pL+ \pL+ \pL+ \pL+").all():
        return False
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])(?!R[AO](?![A-Za-z]))", " ", header[:200])  # but for LoRA and ZeRO
    words = re.sub(r"[\W_]+", " ", re.sub(r"/ ?(?=(s|sec|min|h|hr|hour|day|week|month|year)\b)", " per ", spaced))
    words = words.casefold().strip()
    if beside_prices:
        is_harmless = _NO_TERM.search(words) and not _OF_THE_DEAL.search(words)
        is_term = _TERMS.search(words) or values.str.contains("(?i)^(reserved|committed)$").any()
        if is_term or (values.str.contains(_AMOUNT).any() and not is_harmless):
            return True
    return bool(
        _ALWAYS.search(words)
        or _A_VALUE.fullmatch(words)
        or (not beside_prices and values.str.contains(_A_LAYOUT).all())
        or (_OVER_FIGURES.search(words) and values.str.contains(r"\d").any())
        or (_OVER_SWITCHES.search(words) and values.str.contains(r"(?i)^(true|false|yes|no|on|off|[yn01])$").any())
    )

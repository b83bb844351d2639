"""What a header's brackets may say that is surely no unit. Any other word may be one, and so is not passed over."""

import re

from gauge_batch.schema.column import Column

_ENDS = r"(?= *(?:[,;]|$))"  # of a remark, after which a unit may follow
_NOW = r"current(?:ly)?|(?:from )?(?:today|now)|actual|measured|observed"
_STANDING = (
    "forecast|projected|planned|proposed|assumed|agreed|approved|confirmed|desired|preferred|recommended|requested"
    "|suggested|revised|updated|fixed|goal|needed|baseline|new|old|original|initial|final|nominal|rough(?:ly)?"
    "|approximate(?:ly)?|estimate|guess|tb[cd]|hard|soft|strict|(?:lower|higher) is better"
)
_MONTHS = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = rf"q[1-4]|(?:fy ?|{_MONTHS} )?20[23]\d(?:[-–/](?:20)?[23]\d)?|fy ?\d\d"
_WHEN = rf"(?:(?:at|by|for|(?:by )?end of) )?(?:launch|go[- ]live|pilot|prod(?:uction)?|{_DATE})"
_WHICH_CASE = (
    r"sustained|steady(?:[- ]state)?|(?:worst|best|base)[- ]case|(?:upper|lower) bound|(?:v|version |rev |phase )\d"
)
_HOW = r"padded|packed|int(?:eger)?|number|value|list|(?:a )?powers? of (?:2|two)|wall[- ]?clock"
_WITH = r"incl(?:uding\b|uded\b|\.|\b)|w/"
_WHICH_ROWS = (
    r"(?:(?:only )?(?:for|if) )?(?:training|fine-?tuning|serving|inference|q?lora|deepspeed)(?: rows)?(?: only)?"
)
_TO_THE_TYPIST = (
    rf"edit(?: me| this|able)?|fill (?:me )?in|(?:default|e\.g\.)[ :=,]*\d[\d,. ]*{_ENDS}|default{_ENDS}|auto"
    r"|(?:leave )?(?:blank|empty)(?: ?[=:] ?| to | for | if )?(?:auto|search(?:ed)?|default|unknown|unsure|any|none)?"
    r"|see (?:notes?|below|above|comments?)(?: \d)?"
)
_SOURCE = rf"(?:from )?(?:finance|sales|vendor|quoted?|data ?sheet|spec)|(?-i:[Ff]rom [A-Z][a-z]{{2,}}){_ENDS}"
_KINDS = (_TO_THE_TYPIST, _WHICH_ROWS, _NOW, _STANDING, _WHEN, _WHICH_CASE, _HOW, _SOURCE, r"hbm\d?e?|gddr\d?x?")
_ASIDE = re.compile(rf"(?i)\b(?:{'|'.join(_KINDS)})(?!\w)")
# Over an offer's price, a seller's name says whose offer it is.
_SELLER = re.compile(
    r"(?i)\b(?:from )?(?:aws|azure|gcp|google|oci|oracle|lambda|coreweave|nebius|crusoe|runpod|dell|hpe|lenovo"
    r"|supermicro)\b"
)
_CHOICES = re.compile(r"\d{1,3}(?:(?: ?(?:-|–|to) ?| or )\d{1,3}|(?:(?:/|, | or |, or )\d{1,3}){2,})")
_PLAIN_COUNTS = ("", "gpus", "sequences", "sequences/gpu")  # over any other, 1-5 may hint at years or thousands


def without_asides(bracket: str, column: Column) -> str:
    if column.name in ("start_month", "end_month") and re.search(f"(?i){_DATE}|from", bracket):  # there a date matters
        return bracket
    bracket = bracket if column.name == "price" else _SELLER.sub("", bracket)
    if column.name == "sequence_length":  # what it includes is a remark of that column
        bracket = re.sub(rf"(?i)\b(?:{_WITH})", "", bracket)
    if column.any_currency:
        bracket = re.sub(r"(?i)\binc(?:l|luding|ludes)?\b\.? \w+(?: (?:and|&) \w+)?", "", bracket)
    if column.measure == "requests/s":
        bracket = re.sub(r"(?i)\b(?:year|month|day) \d\d?\b", "", bracket)
    is_plain = column.kind == "count" and column.usual_low == 1 and column.measure in _PLAIN_COUNTS
    return "" if is_plain and _CHOICES.fullmatch(bracket) else _ASIDE.sub("", bracket).strip(" ,.;:")


def doubt_asides(bracket: str, column: Column) -> str:
    """Where a remark that is passed over may have been meant to narrow the column's sense."""
    said = bracket.casefold()
    if column.name == "budget_usd" and re.search(_DATE, said):
        return "is the most that one run, or one month of a service, may cost; it is no budget for a year"
    if column.name == "gpus" and re.search(r"\b(?:max|maximum|limit)\b", said):
        return "is taken as the count to use, and no limit; leave it blank to have the count searched"
    if column.name == "gpus" and column.searched and re.search(rf"\b(?:{_NOW}|baseline|peak)\b", said):
        return "is taken as the size of one replica or run; GPUs that you own go in a catalogue's column owned"
    if column.any_currency and re.search(r"\binc.*\b(?:vat|tax|gst)", said):
        return "is taken as it stands, though the other prices are before tax"
    if column.name == "discount_rate" and (re.search("vendor|sales|quote", said) or _SELLER.search(said)):
        return "is the yearly rate for present values, and no discount on a price; take that off the price"
    if column.name == "owned" and _ASIDE.search(re.sub(rf"(?i)\b(?:{_NOW})\b", "", bracket)):
        return "is taken as GPUs that you own from the first month"
    if re.search(rf"\b(?:{_WHICH_ROWS})\b", said) and not column.only and not column.name.startswith("lora"):
        return f"is read as {column.name} for every row, whatever its brackets say"
    return ""

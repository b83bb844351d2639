"""What a header's brackets may say that is surely no unit. Any other word may be one, and so is not passed over."""

import re

_ENDS = r"(?= *(?:[,;]|$))"  # of a remark, after which a unit may follow
_STANDING = (
    "forecast|projected|planned|proposed|assumed|agreed|approved|confirmed|desired|preferred|recommended|requested"
    "|suggested|revised|updated|fixed|goal|needed|baseline|current(?:ly)?|(?:from )?(?:today|now)|new|old"
    "|original|initial|final|actual|nominal|rough(?:ly)?|approximate(?:ly)?|estimate|guess|tb[cd]|hard|soft|strict"
)
_WHEN = (
    r"launch|go[- ]live|pilot|prod(?:uction)?|sustained|steady(?:[- ]state)?|(?:worst|best|base)[- ]case"
    r"|(?:upper|lower) bound|q[1-4]|(?:fy ?)?20[23]\d|fy ?\d\d|(?:v|version |rev |phase )\d"
)
_HOW = r"padded|packed|int(?:eger)?|number|value|list|incl(?:uding\b|\.|\b)|(?:a )?powers? of (?:2|two)|wall[- ]?clock"
_WHICH_ROWS = (
    r"(?:(?:only )?(?:for|if) )?(?:training|fine-?tuning|serving|inference|q?lora|deepspeed)(?: rows)?(?: only)?"
)
_TO_THE_TYPIST = (
    rf"edit(?: me| this|able)?|fill (?:me )?in|(?:default|e\.g\.)[ :=]*\d[\d,. ]*{_ENDS}|default{_ENDS}|auto"
    rf"|(?:leave )?(?:blank|empty)(?: ?[=:] ?| to | for | if )?(?:auto|search(?:ed)?|default|unknown|unsure|any|none)?"
    rf"|see (?:notes?|below|above|comments?)(?: \d)?"
)
_CHOICES = (
    r"^(?!0 ?(?:-|–|to) ?1$)\d\d?(?:(?: ?(?:-|–|to) ?| or )\d\d?|(?:(?:/|, | or |, or )\d\d?){2,})$"  # 0-1 is a share
)
_ASIDE = re.compile(rf"(?i){_CHOICES}|\b(?:{_TO_THE_TYPIST}|{_WHICH_ROWS}|{_STANDING}|{_WHEN}|{_HOW})(?!\w)")


def without_asides(bracket: str) -> str:
    return _ASIDE.sub("", bracket).strip(" ,.;:")

"""The table of what starts where, applied to one recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from gauge_batch.catalog import data_toml

MAKERS = ("nvidia", "amd", "intel")


class Case(NamedTuple):
    """What a rule can ask about."""

    mode: str
    framework: str
    precision: str
    kv_precision: str
    mixed_precision: str
    optimizer: str
    method: str
    objective: str
    offload: str
    attention: str
    loss: str
    family: str
    draft_family: str
    stored_by: str  # the method of a checkpoint that is run as it is stored
    traits: str
    features: str  # of serving: adapters, expert_adapters, added_head, separate_draft, adapters_and_draft


@dataclass(frozen=True)
class Rule:
    """support.toml says what each field is for."""

    kind: str
    source: str
    when: Mapping[str, str]
    unless: Mapping[str, str] = field(default_factory=dict)
    says: str = ""
    least: Mapping[str, float] = field(default_factory=dict)
    check: str = ""
    note: bool = False
    attention: str = ""
    loss: str = ""
    sets: Mapping[str, float | str] = field(default_factory=dict)

    def holds(self, case: Case) -> bool:
        met = (_meets(words, getattr(case, name)) for name, words in self.when.items())
        return all(met) and not any(_meets(words, getattr(case, name)) for name, words in self.unless.items())


@cache
def _meets(wanted: str, given: str) -> bool:
    return not set(wanted.split()).isdisjoint(given.split())


@cache
def _rules_of(framework: str) -> list[Rule]:
    return [rule for rule in rules() if _meets(rule.when.get("framework", framework), framework)]


@cache
def rules() -> list[Rule]:
    return [Rule(**entry) for entry in data_toml("support.toml")["rule"]]


@cache
def overruled() -> list[str]:
    """The facts of frameworks.toml that some rule sets."""
    return sorted({name for rule in rules() for name in rule.sets})


@lru_cache(maxsize=4096)
def applied(case: Case) -> dict[str, str | float | None]:
    """The facts of `Rules`, the words of each check, `rule_notes`, the real attention and loss, `ruled_<fact>`s."""
    found: dict[str, str | float | None] = {f"{rule.check}_rule": None for rule in rules() if rule.check}
    found |= {"refusal": None, "attention": case.attention, "loss": case.loss or None}
    found |= {f"{maker}_refusal": None for maker in MAKERS}
    found |= {f"ruled_{name}": None for name in overruled()}
    levels, notes = dict.fromkeys(MAKERS, 0.0), []
    for rule in (rule for rule in _rules_of(case.framework) if rule.holds(case)):
        words = rule.says.format(**case._asdict())
        for maker, level in rule.least.items():
            if level > levels[maker]:
                levels[maker], found[f"{maker}_refusal"] = float(level), words
        found |= {f"ruled_{name}": x if isinstance(x, str) else float(x) for name, x in rule.sets.items()}
        if rule.note:
            notes.append(words)
            found["attention"] = rule.attention or found["attention"]
            found["loss"] = rule.loss or found["loss"]
        elif rule.check or not (rule.least or rule.sets):
            name = f"{rule.check}_rule" if rule.check else "refusal"
            found[name] = found[name] or words
    return (
        found
        | {f"least_{maker}_level": level for maker, level in levels.items()}
        | {"rule_notes": "; ".join(notes) or None}
    )

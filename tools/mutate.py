"""Put one fault at a time into the search and the planner, and count those that the tests catch.

python tools/mutate.py --seed 1 --count 60

Most of this code is formulas in class bodies, which mutation libraries skip or break at import. A fault that stops the
package from importing is drawn again, so that it cannot flatter the score.
"""

import argparse
import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("search", "planner")
TESTS = [path for name in PACKAGES for path in sorted((ROOT / "tests" / name).glob("test_*.py"))]
LIMIT_S = 900
_PAIRS = [
    (ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or), (ast.Eq, ast.NotEq),
    (ast.Lt, ast.GtE), (ast.Gt, ast.LtE), ("min", "max"), ("ceil", "floor"), ("first", "last"), ("any", "all"),
    ("is_null", "is_not_null"), ("least", "most"), (True, False),
]  # fmt: skip
SWAPS = dict(_PAIRS) | {b: a for a, b in _PAIRS}


def faults(node: ast.AST) -> Iterator[tuple[str, object]]:
    """Each field of the node that can be changed, with its new value."""
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign) and type(node.op) in SWAPS:
        yield "op", SWAPS[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
        yield "ops", [SWAPS[type(node.ops[0])](), *node.ops[1:]]
    elif isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.UAdd):
        yield "operand", ast.UnaryOp(node.op, node.operand)
    elif isinstance(node, ast.Attribute) and node.attr in SWAPS:
        yield "attr", SWAPS[node.attr]
    elif isinstance(node, ast.Name) and node.id in SWAPS:
        yield "id", SWAPS[node.id]
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        yield "value", (not node.value) if isinstance(node.value, bool) else 2 * node.value or 1


def sites(tree: ast.AST) -> Iterator[tuple[ast.AST, str, object]]:
    """Annotations hold no behaviour."""
    yield from ((tree, *fault) for fault in faults(tree))
    for name, value in ast.iter_fields(tree):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and name not in ("annotation", "returns"):
                yield from sites(child)


def passes(source: Path, *arguments: str) -> bool:
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    try:
        done = subprocess.run(
            [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, timeout=LIMIT_S
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def nearest_first(changed: Path) -> list[str]:
    """The run stops at the first failure, so the likeliest tests go first."""
    named = {*changed.parts[-3:-1], changed.stem}
    return [
        str(path)
        for path in sorted(
            TESTS, key=lambda path: (path.stem[5:] not in named - {"search"}, path.parent.name not in named)
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(shutil.copytree(ROOT / "src", Path(folder, "src"), ignore=shutil.ignore_patterns("__pycache__")))
        paths = sorted(path for name in PACKAGES for path in (source / "gauge_batch" / name).rglob("*.py"))
        drawn = [(path, n) for path in paths for n, _ in enumerate(sites(ast.parse(path.read_text("utf-8"))))]
        random.Random(arguments.seed).shuffle(drawn)
        if not passes(source, "-m", "pytest", "-x", *map(str, TESTS)):
            sys.exit("The tests fail with no fault put in.")
        killed = tried = 0
        for path, number in drawn:
            original = path.read_text("utf-8")
            node, field, value = list(sites(tree := ast.parse(original)))[number]
            before = ast.unparse(node)
            setattr(node, field, value)
            path.write_text(ast.unparse(tree), "utf-8")
            if passes(source, "-c", "import gauge_batch.api, gauge_batch.planner.derivation"):
                survived = passes(source, "-m", "pytest", "-x", *nearest_first(path))
                killed, tried = killed + (not survived), tried + 1
                where = f"{path.relative_to(source)}:{node.lineno}"
                print(
                    "SURVIVED" if survived else "killed  ",
                    where,
                    before[-70:],
                    "→",
                    ast.unparse(node)[-70:],
                    flush=True,
                )
            path.write_text(original, "utf-8")
            if tried == arguments.count:
                break
    print(
        f"{killed} of {tried} killed ({killed / tried:.0%}), drawn from {len(drawn)} places with seed {arguments.seed}"
    )


if __name__ == "__main__":
    main()

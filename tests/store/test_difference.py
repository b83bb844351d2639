from conftest import DATA, rows_of, run


def test_diff_names_the_change_and_its_cause(sheet):
    base = {"model": "llama-3.1-8b", "batch_size": 32, "requests_per_s": 20}
    old = sheet(
        base | {"id": "priced"},
        base | {"id": "busier", "gpu": "l40s"},
        base | {"id": "same", "gpu": "l4"},
        base | {"id": "gone"},
    )
    new = sheet(
        base | {"id": "same", "gpu": "l4"},
        base | {"id": "priced"},
        base | {"id": "busier", "gpu": "l40s", "requests_per_s": 90},
        base | {"id": "new"},
    )
    run("plan", old)
    run("plan", new, "--catalog", sheet("gpu,usd_per_hour", "b300,0.1"))
    books = [f"reports/{path.stem}.xlsx" for path in (old, new)]
    rows = {row["id"]: row for row in rows_of(run("diff", *books, "--format", "csv"))}
    assert {name: row["change"] for name, row in rows.items()} == {
        "same": "unchanged",
        "priced": "changed",
        "busier": "changed",
        "new": "added",
        "gone": "removed",
    }
    assert rows["priced"]["new_gpu"] == "b300" and rows["priced"]["causes"] == "b300 rent 9.99 → 0.1"
    assert (
        rows["busier"]["causes"] == "requests_per_s 20 → 90"
        and rows["busier"]["new_nodes"] > rows["busier"]["old_nodes"]
    )
    assert "with a new winner" in run("diff", *books).stdout
    assert "No change" in run("diff", books[0], books[0]).stdout
    assert run("diff", old, books[1]).exit_code == 2


def test_diff_sets_an_ids_own_line_apart_from_its_other_scenarios(sheet):
    path = sheet({"id": "a", "model": "llama-3.1-8b", "gpu": "h100", "batch_size": "1, 32"}, name="s.csv")
    run("plan", path, "--out", "old")
    run("plan", path, "--out", "new", "--catalog", sheet("gpu,usd_per_hour", "h100,1"))
    told = [line for line in run("diff", "old/s.xlsx", "new/s.xlsx").stdout.splitlines() if line[0] != " "]
    assert told[1:4] == [
        "a (batch_size=32): changed",
        "Other scenarios:",
        "a (batch_size=1): changed",
    ]


def test_a_changed_ladder_leads_though_no_winner_changed(sheet):
    source = sheet("model,gpus", "llama-3.2-1b,1", name="s.csv")
    for folder, rent in (("old", 0.5), ("new", 0.7)):
        run(
            "plan",
            source,
            "--out",
            folder,
            "--gpu=l4",
            "--gpu=h100",
            "--catalog",
            sheet("gpu,usd_per_hour", f"l4,{rent}", "h100,1"),
        )
    head, was, now, last = run("diff", "old/s.xlsx", "new/s.xlsx").stdout.splitlines()
    assert head == "The conclusion changed" and "l4, at $0.50" in was and "l4, at $0.70" in now and "No change" in last


def test_a_value_swapped_in_a_list_is_named_though_the_rows_first_scenario_is_unchanged(sheet):
    old, new = (sheet({"model": "llama-3.2-1b", "gpu": "l4", "batch_size": sizes}) for sizes in ("8, 2", "8, 4"))
    for path in (old, new):
        run("plan", path)
    said = run("diff", *(f"reports/{path.stem}.xlsx" for path in (old, new))).stdout
    assert "(batch_size=4): added" in said and "(batch_size=2): removed" in said and "No change" not in said


def test_a_longer_list_in_a_grid_only_adds_scenarios(sheet):
    for folder, batches in (("old", "1"), ("new", "1, 32")):
        run(
            "plan",
            sheet({"model": "llama-3.1-8b", "gpu": "h100", "batch_size": batches}, name="s.csv"),
            "--out",
            folder,
        )
    rows = rows_of(run("diff", "old/s.xlsx", "new/s.xlsx", "--format", "csv"))
    assert [(row["variant"], row["change"]) for row in rows] == [
        ("batch_size=1", "unchanged"),
        ("batch_size=32", "added"),
    ]


def test_a_changed_purchase_price_is_named_though_the_rent_is_the_same(sheet):
    path = sheet({"model": "llama-3.1-8b", "gpu": "h100"}, name="s.csv")
    for folder, price in (("old", 30_000), ("new", 20_000)):
        run(
            "plan", path, "--out", folder, "--rank-by=purchase", "--catalog", sheet("gpu,purchase_usd", f"h100,{price}")
        )
    assert "purchase price 30000 → 20000" in run("diff", "old/s.xlsx", "new/s.xlsx").stdout


def test_a_column_that_an_earlier_release_lacked_is_no_cause():
    run("plan", DATA / "format-1.xlsx", "--out", "new")
    said = run("diff", DATA / "format-1.xlsx", "new/format-1.xlsx").stdout
    assert "gauge-batch version" in said and "1.0.0" in said and "tuning" not in said

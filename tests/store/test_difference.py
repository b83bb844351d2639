from conftest import rows_of, run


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

def test_info(run):
    facts = run("info", "--json")
    assert facts["instruction_set"] in facts["supported_instruction_sets"]
    assert facts["torch"] in run("info")
    assert run("--version") == f"hoikernels {facts['hoikernels']}\n"
    assert "expected one of auto, cpu" in run("info", "--device", "abacus")


def test_demo_finds_things_and_draws_them(run, tmp_path):
    result = run("demo", "--json")
    named = {result["hoi"]["picture"], result["video"]["picture"], *result["actions"]["pictures"]}
    assert {tmp_path / name for name in named} == {*tmp_path.glob("hoikernels-demo/*")}
    assert result["hoi"]["map"] > 90
    assert result["hoi"]["found"]
    assert result["video"]["activity_f1"] > 90
    assert result["actions"]["accuracy"] > 90
    for part in ("hoi", "video", "actions"):
        assert (tmp_path / result[part]["picture"]).read_bytes().startswith(b"\x89PNG")

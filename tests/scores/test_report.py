import csv
import dataclasses
import io
import json
import shutil

import numpy as np
import pytest
from helpers import command_error, read_rows, run_command, write_rows
from PIL import Image
from selenium.webdriver.support.select import Select

import guesswhat_jax
from guesswhat_jax.report.guesser_plots import System, guesser_plots
from guesswhat_jax.report.table import Estimate, Table
from guesswhat_jax.scoring.caveats import marked
from guesswhat_jax.scoring.guesses import score_guesses
from guesswhat_jax.stages.stage import open_stage
from input_pipeline.readers.games import official_layout, read_games

HOSTILE = "</script><script>document.title='broken'</script><img src=x onerror=alert(1)>?"


def embedded(path):
    return json.loads(path.read_text().split('id="data">')[1].split("</script>")[0])


def test_csv_keeps_text_as_text_and_numbers_whole():
    rows = [("=1+1", Estimate(1 / 3, [0, 1])), (' @a,"b"\n', None), ("-x", -2.5)]
    assert list(csv.reader(io.StringIO(Table("", ("+run", "score"), rows).as_csv()))) == [
        ["'+run", "score", "score low", "score high"],
        ["'=1+1", str(1 / 3), "0", "1"],
        ['\' @a,"b"\n', "", "", ""],
        ["'-x", "-2.5", "", ""],
    ]


def test_latex_specials_are_escaped():
    latex = Table("50% of $x", ("a_b", "#"), [("[\\input{x}] & ~^<", 1.25)]).as_latex()
    assert r"a\_b & \# \\" in latex and r"\caption{50\% of \$x.}" in latex
    assert (
        r"{[}\textbackslash{}input\{x\}] \& \textasciitilde{}\textasciicircum{}\textless{} & 1.2 \\"
    ) in latex


def test_figure_9_sets_encoders_side_by_side(study):
    stored = study / "evaluations" / "ensemble" / "test"
    scores = (
        json.loads((stored / "metrics.json").read_text()),
        read_rows(stored / "predictions.jsonl"),
    )
    hits = np.array([row["guess_id"] == row["target_id"] for row in scores[1]])
    systems = [
        System(f"${encoder}_^$", encoder, *scores, hits, ()) for encoder in ("vlstm", "lxmert")
    ]
    plots = {p.title.split(":")[0]: p.svg for p in guesser_plots(systems) if not isinstance(p, str)}
    assert b"$lxmert_^$" in plots["Figure 9"] and b"lxmert" not in plots["Figure 4"]


def spiels_games(study):
    return f"{marked('spiel', open_stage(study / 'spiel').spiel_round)}: new_games"


def test_an_experiment_ends_with_a_report_of_its_own_numbers(study):
    results, beside = json.loads((study / "results.json").read_text()), study / "report_files"
    scores = list(csv.DictReader((beside / "scores.csv").read_text().splitlines()))
    assert len(scores) == sum(map(len, results["scores"].values()))
    for row in scores:
        metrics = results["scores"][row["run"].split()[0]][row["evaluation"]]
        found = [float(row[key]) for key in ("score", "score low", "score high")]
        assert found == [metrics["accuracy"], *metrics["interval"]]
    pairs = csv.DictReader((beside / "paired_comparisons.csv").read_text().splitlines())
    gains = {(row["evaluation"], row["over"]): float(row["gain"]) for row in pairs}
    assert (
        gains[spiels_games(study), "questioner: new_games"] == results["gameplay_gains"][0]["gain"]
    )
    figures = {path.name.split("_")[1] for path in beside.glob("figure_*.pdf")}
    assert figures == set("245678")
    assert all(path.read_bytes().startswith(b"%PDF") for path in beside.glob("*.pdf"))
    assert "The dialogues are scripted" in (study / "report.html").read_text()


def test_the_beliefs_are_the_agents_after_each_turn(study):
    agent = guesswhat_jax.load(study / "spiel")
    records = {
        str(row["id"]): row
        for row in read_rows(study / "evaluations/spiel/new_games/played_games.jsonl")
    }
    game = embedded(study / "report.html")["games"][spiels_games(study)][0]
    record = records[game["id"]]
    assert len(game["beliefs"]) == len(record["qas"]) + 1 > 1
    for turns, shown in enumerate(game["beliefs"]):
        expected = agent.beliefs(record | {"qas": record["qas"][:turns]})
        assert shown == pytest.approx(list(expected.values()), abs=1e-3)


def test_the_browser_filters_games_and_steps_through_their_turns(study, browser):
    browser.get((study / "report.html").as_uri())
    games = embedded(study / "report.html")["games"]["ensemble: test"]
    Select(browser.one("#evaluation")).select_by_value("ensemble: test")
    Select(browser.one("#filter")).select_by_value("failed")
    failed = [game for game in games if game["guess"] != game["target"]]
    browser.one("#next").click()
    assert f"2 of {len(failed)}: game {failed[1]['id']}, failed" in browser.one("#caption").text
    assert browser.one("#browser g.target").get_attribute("data-object") == str(failed[1]["target"])
    assert browser.one("#browser g.guess").get_attribute("data-object") == str(failed[1]["guess"])

    Select(browser.one("#filter")).select_by_value("uncertain")
    doubted = max(games, key=lambda game: game["uncertainty"])
    assert f"game {doubted['id']}," in browser.one("#caption").text
    browser.all("#browser .dialogue button")[1].click()
    bars = [bar.get_property("value") for bar in browser.all("#browser progress")]
    assert bars == doubted["beliefs"][1]
    assert all(image.get_property("naturalWidth") for image in browser.all("img"))
    assert browser.all("#showcase rect") and browser.fetched() == [] and browser.errors() == []


@pytest.fixture(scope="module")
def large(study, tmp_path_factory):
    """The report on 24,000 games with hostile text, and photographs that do not compress."""
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    evaluation = shutil.copytree(study / "evaluations" / "spiel" / "new_games", folder / "$x^$ <b>")
    few = read_games(evaluation / "played_games.jsonl")
    turns = [few[0].turns[0]._replace(question=text) for text in (HOSTILE, "=1+1?")]
    games = [dataclasses.replace(few[n % len(few)], id=str(n), turns=turns) for n in range(24000)]
    beliefs = np.zeros((len(games), 1, 20))
    for game, belief in zip(games, beliefs, strict=True):
        belief[0, : len(game.scene.objects)] = rng.dirichlet(np.ones(len(game.scene.objects)))
    write_rows(evaluation / "played_games.jsonl", map(official_layout, games))
    write_rows(evaluation / "predictions.jsonl", score_guesses(games, np.log(beliefs + 1e-30))[1])
    for scene in {game.scene for game in few}:
        pixels = rng.integers(0, 256, (int(scene.height), int(scene.width), 3), np.uint8)
        Image.fromarray(pixels).save(folder / (scene.file_name or f"{scene.image_id}.jpg"))
    for name in ("spiel", "data"):
        shutil.copytree(study / name, folder / name)
    given = ["--evaluations", evaluation, "--images", folder]
    run_command("report", folder / "spiel", *given, "--out", folder / "report.html")
    return folder / "report.html"


def test_a_large_report_stays_small_and_its_text_stays_text(large, browser):
    assert large.stat().st_size < 20e6
    browser.get(large.as_uri())
    assert browser.title == "GuessWhat?! report" and "$x^$ <b>" in browser.one("table").text
    assert HOSTILE in browser.one("#browser .dialogue").text
    assert browser.one("#browser image").get_attribute("href").startswith("data:image/jpeg")
    assert browser.fetched() == [] and browser.errors() == []
    rows = csv.DictReader(
        (large.parent / "report_files" / "dialogues.csv").read_text().splitlines()
    )
    assert {row["question"] for row in rows} == {HOSTILE, "'=1+1?"}


def test_a_run_without_evaluations_is_evaluated_and_left_unchanged(study, tmp_path):
    run = shutil.copytree(study / "oracle", tmp_path / "mine")
    before = sorted(run.rglob("*"))
    run_command("report", run, "--out", tmp_path / "report.html")
    (row,) = csv.DictReader((tmp_path / "report_files" / "scores.csv").read_text().splitlines())
    stored = json.loads((study / "evaluations/oracle/test/metrics.json").read_text())
    assert float(row["score"]) == stored["accuracy"] and sorted(run.rglob("*")) == before


def test_mistakes_are_refused_before_anything_is_written(study, tmp_path):
    out, other = tmp_path / "report.html", study / "evaluations" / "spiel" / "test"
    assert "not a run folder" in command_error("report", tmp_path, "--out", out)
    assert "ends in .html" in command_error("report", study, "--out", study / "results.json")
    error = command_error("report", study / "oracle", "--evaluations", other, "--out", out)
    assert "not an evaluation of any" in error and not list(tmp_path.iterdir())

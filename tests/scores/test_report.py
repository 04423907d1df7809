import csv
import dataclasses
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import command_error, read_rows, run_command, write_rows
from matplotlib.figure import Figure
from PIL import Image
from selenium.webdriver.support.select import Select

import guesswhat_jax
from guesswhat_jax.report.plots import curves
from guesswhat_jax.report.plots.guessers import System, guesser_plots
from guesswhat_jax.report.results import Results
from guesswhat_jax.report.sources import Evaluation, Study
from guesswhat_jax.report.summary import summary
from guesswhat_jax.report.tables.table import Estimate, Table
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
    assert r"a b & \# \\" in latex and r" 50\% of \$x.}" in latex
    expected = r"{[}\textbackslash{}input\{x\}] \& \textasciitilde{}\textasciicircum{}\textless{}"
    assert expected in latex.replace(r"\allowbreak{}", "")


@pytest.mark.slow
def test_every_table_compiles_with_booktabs_alone_and_fits_the_page(study, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex and booktabs")
    score, columns = Estimate(-100, [-100, -100]), [f"{'W' * n}_reasoning" for n in range(16)]
    names = ["M" * 70, "a_very/long_name_of_a_run (round 0: supervised): short_information_gain"]
    awkward = [
        Table(
            "Wide", ["run", *columns], [(name, *[score] * 16) for name in names], "A note. " * 300
        ),
        Table("Long", ("run", "over", "gain"), [(*names, score), (HOSTILE, "b", 1)] * 60, names[0]),
    ]
    tables = [path.read_text() for path in (study / "report_files").glob("*.tex")]
    assert len(tables) > 6 and "A-MPT" in "".join(tables) and r"\_mpt" not in "".join(tables)
    body = "\n\\clearpage\n".join([*tables, *(table.as_latex() for table in awkward)])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}")
    command = [
        "pdflatex",
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
        "paper",
    ]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert not re.findall(".*(?:Overfull|Float too large).*", log)
    assert (
        awkward[0].as_latex().count("-100.0 (") == 32 and awkward[1].as_latex().count("& b &") == 60
    )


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
    widths = (
        re.search(rb"MediaBox \[ 0 0 ([\d.]+)", p.read_bytes())[1] for p in beside.glob("*.pdf")
    )
    assert max(map(float, widths)) <= 345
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
    game = embedded(study / "report.html")["evaluations"][spiels_games(study)]["games"][0]
    record = records[game["id"]]
    assert len(game["beliefs"]) == len(record["qas"]) + 1 > 1
    for turns, shown in enumerate(game["beliefs"]):
        expected = agent.beliefs(record | {"qas": record["qas"][:turns]})
        assert shown == pytest.approx(list(expected.values()), abs=1e-3)


@pytest.mark.slow
def test_it_opens_in_words_on_what_was_trained_and_what_helped(study, browser):
    browser.get((study / "report.html").as_uri())
    opening = browser.one("body").text.rpartition("\nAll results\n")[0]
    gain = json.loads((study / "results.json").read_text())["policy_gains"]["spiel"]
    for said in (
        "Suglia",
        "report_files",
        "120 training games on 60 images",
        "Self-play ",
        "Joining",
    ):
        assert said in opening
    assert f"{abs(gain['gain']):.1f} {'fewer' if gain['gain'] < 0 else 'more'} games" in opening
    assert {"new games", "held-out phrasings", "A-MPT", "kappa"} < {
        t.text for t in browser.all("dt")
    }
    assert not re.search("new_games|a_mpt", browser.one("body").text)
    assert browser.one("body").text.count("Figure 2") == 1
    for link in browser.all(".note a"):
        assert (study / link.get_dom_attribute("href")).exists()


@pytest.mark.parametrize(
    ("hits", "verdict"), [((1, 0), "helped"), ((0, 1), "did harm"), ((1, 1), "made no clear")]
)
def test_a_gain_is_taken_on_the_games_in_common_and_its_verdict_follows_its_interval(
    study, tmp_path, hits, verdict
):
    stage, evaluations = open_stage(study / "spiel"), []
    for name, first, hit in zip(
        ("short_information_gain", "short_greedy"), (0, 1), hits, strict=True
    ):
        folder = shutil.copytree(study / "evaluations" / "spiel" / name, tmp_path / name)
        rows = read_rows(folder / "predictions.jsonl")[first:]
        write_rows(
            folder / "predictions.jsonl", [r | {"guess_id": hit and r["target_id"]} for r in rows]
        )
        evaluations.append(Evaluation("spiel", stage, folder))
    results = Results({"spiel": stage}, evaluations, Study.of({}))
    for table, sign in ((results.gain_table(), 1), (results.paired_table(), -1)):
        ((*_, gain, games, left_out),) = table.rows
        assert (gain.value, games, left_out) == (sign * 100 * (hits[0] - hits[1]), 16, 1)
    assert f"for their information {verdict}" in str(list(summary(results)))


def test_the_rounds_have_intervals_a_wide_axis_and_a_mark_and_equal_lines_differ(monkeypatch):
    monkeypatch.setattr(curves, "plot", lambda *given: given[3](panels))
    panels, log = (
        Figure().subplots(3),
        [{"phase": "valid", "gameplay_accuracy": s} for s in (48.4, 48.8)],
    )
    rounds = curves.Rounds(log, [{"percent_won": 50, "games": 100, "buffer": 9}], 1, 10**6)
    curves.spiel_curves({"a": rounds, "b": rounds})
    first, kept, second, _ = panels[0].lines
    assert np.ptp(panels[0].get_ylim()) >= 9.99 and kept.get_xydata().tolist() == [[1, 48.8]]
    assert (
        first.get_linestyle() != second.get_linestyle()
        and first.get_marker() != second.get_marker()
    )
    bar = panels[1].collections[0].get_segments()[0][:, 1]
    assert bar.tolist() == pytest.approx([40.38, 59.62], abs=0.01)


@pytest.mark.slow
def test_at_390_pixels_scores_are_on_the_screen_and_plots_are_not_shrunk(study, browser):
    browser.resize(390)
    browser.get((study / "report.html").as_uri())
    cells = (
        "[...document.querySelectorAll('td, select')].map((c) => c.getBoundingClientRect().right)"
    )
    scales = "[...document.images].map((image) => image.width / image.naturalWidth)"
    right, scale = browser.execute_script(f"return [Math.max(...{cells}), Math.min(...{scales})]")
    browser.resize(1200)
    assert right <= 390 and scale >= 1


def test_the_browser_filters_games_and_steps_through_their_turns(study, browser):
    browser.get((study / "report.html").as_uri())
    games = embedded(study / "report.html")["evaluations"]["ensemble: test"]["games"]
    Select(browser.one("#evaluation")).select_by_value("ensemble: test")
    Select(browser.one("#filter")).select_by_value("failed")
    failed = [game for game in games if game["guess"] != game["target"]]
    browser.one("#next").click()
    assert f"2 of the {len(failed)} failed games" in browser.one("#caption").text
    assert f"Game {failed[1]['id']} was failed" in browser.one("#browser h4").text
    assert browser.one("#browser g.target").get_attribute("data-object") == str(failed[1]["target"])
    assert browser.one("#browser g.guess").get_attribute("data-object") == str(failed[1]["guess"])
    assert failed[1]["objects"][0]["colour"] in browser.one("#browser .beliefs div").text

    Select(browser.one("#filter")).select_by_value("uncertain")
    doubted = max(games, key=lambda game: game["uncertainty"])
    assert f"Game {doubted['id']} was" in browser.one("#browser h4").text
    (turn := browser.all("#browser .dialogue button")[1]).send_keys("\n")
    assert browser.switch_to.active_element == turn
    browser.refresh()
    assert [bar.get_property("value") for bar in browser.all("#browser progress")] == doubted[
        "beliefs"
    ][1]
    assert all(image.get_property("naturalWidth") for image in browser.all("img"))
    assert browser.all("#showcase rect") and browser.fetched() == [] and browser.errors() == []


@pytest.mark.slow
def test_two_agents_are_compared_on_one_game_and_back_shows_what_was_there(study, browser):
    def headings():
        return [each.text.partition(" was")[0] for each in browser.all("#browser h4")]

    browser.get((study / "report.html").as_uri())
    Select(browser.one("#evaluation")).select_by_value("questioner: new_games")
    browser.one("#game").clear()
    browser.one("#game").send_keys("7\n")
    Select(browser.one("#evaluation")).select_by_value("control: new_games")
    Select(browser.one("#beside")).select_by_value("questioner: new_games")
    both = ["control: new games. Game 7", "questioner: new games. Game 7"]
    assert headings() == both
    browser.get("about:blank")
    for expected in (both, both[:1], both[1:]):
        browser.back()
        browser.until(lambda expected=expected: headings() == expected)
        assert expected[0].startswith(Select(browser.one("#evaluation")).first_selected_option.text)
    browser.one("#game").send_keys("000\n")
    assert "has no game 7000" in browser.one("#browser").text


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
    other = shutil.copytree(evaluation, folder / "other")
    write_rows(
        other / "predictions.jsonl", score_guesses(games, np.log(beliefs**0.1 + 1e-30))[1][::-1]
    )
    for scene in {game.scene for game in few}:
        pixels = rng.integers(0, 256, (int(scene.height), int(scene.width), 3), np.uint8)
        Image.fromarray(pixels).save(folder / (scene.file_name or f"{scene.image_id}.jpg"))
    for name in ("spiel", "data"):
        shutil.copytree(study / name, folder / name)
    given = ["--evaluations", evaluation, other, "--images", folder, "--games", "23456"]
    run_command("report", folder / "spiel", *given, "--out", folder / "report.html")
    return folder / "report.html"


@pytest.mark.slow
def test_a_large_report_stays_small_and_its_text_stays_text(large, browser):
    assert large.stat().st_size < 20e6
    browser.get(large.as_uri())
    assert browser.title == "GuessWhat?! report" and "$x^$ <b>" in browser.one("body").text
    assert HOSTILE in browser.one("#browser .dialogue").text
    assert browser.one("#browser image").get_attribute("href").startswith("data:image/jpeg")
    assert browser.fetched() == [] and browser.errors() == []
    rows = list(
        csv.DictReader((large.parent / "report_files/dialogues.csv").read_text().splitlines())
    )
    assert {row["question"] for row in rows} == {HOSTILE, "'=1+1?"}
    predicted = {
        str(row["game_id"]): row for row in read_rows(large.parent / "other/predictions.jsonl")
    }
    failed = sum(row["guess_id"] != row["target_id"] for row in predicted.values())
    assert f"Of all 24000 that were scored, {failed} failed" in browser.one("#caption").text
    for row in rows:
        ids = [str(predicted[row["game"]][key]) for key in ("target_id", "guess_id")]
        assert [row["target_id"], row["guess_id"]] == ids
        assert (row["outcome"] == "success") == (ids[0] == ids[1])
    one, other = ({g["id"] for g in e["games"]} for e in embedded(large)["evaluations"].values())
    assert one == other and "23456" in one and len(one) <= 151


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

import json
import logging
import socket
import threading
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import jax
import pytest
from helpers import command_error, read_rows, run_command
from PIL import Image

import guesswhat_jax
from guesswhat_jax.api.serving import open_server
from guesswhat_jax.commands.parser import parse
from input_pipeline.dataset import Dataset

HOSTILE = "<script>document.title='broken'</script> =1+1?"


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    for game in Dataset(study / "data").games("test"):
        scene = game.scene
        photograph = Image.new("RGB", (int(scene.width), int(scene.height)), "tan")
        photograph.save(folder / (scene.file_name or f"{scene.image_id}.jpg"))
    (folder / "secret.txt").write_text("secret")
    return folder


@pytest.fixture(scope="module")
def page(study, folder):
    command = ["serve", "--workdir", study / "spiel", "--images", folder, "--port", 0]
    flags = vars(parse(list(map(str, [*command, "--out", folder / "played.jsonl"]))))
    del flags["command"], flags["trust"]
    server = open_server(**flags)
    assert server.effective_host == "127.0.0.1"
    threading.Thread(target=server.run, daemon=True).start()
    yield f"http://127.0.0.1:{server.effective_port}/"
    server.close()


def call(url, value=None, **headers):
    body = None if value is None else json.dumps({"value": value}).encode()
    request = Request(url, body, {"Content-Type": "application/json"} | headers)
    try:
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response) if body else response.read()
    except HTTPError as error:
        return error.code


def test_a_whole_game_as_the_oracle(page, folder, browser):
    browser.get(page)
    browser.move("#be-oracle")
    browser.one('g[data-object="1"]').send_keys("\n")
    browser.wait()
    beliefs = []
    while browser.one("#answers").is_displayed():
        beliefs.append([bar.get_property("value") for bar in browser.all("progress")])
        browser.move("#answers button:nth-child(2)")
    game = read_rows(folder / "played.jsonl")[-1]
    assert (game["person"], game["object_id"]) == ("oracle", game["objects"][1]["id"])
    assert [turn["answer"] for turn in game["qas"]] == ["No", "No"] and beliefs[0] != beliefs[1]
    assert ("found it" in browser.one("#prompt").text) == (game["status"] == "success")
    assert browser.one("image").get_attribute("href").startswith("photographs/")
    assert browser.errors() == []


def test_a_whole_game_as_the_questioner(study, page, folder, browser, tmp_path):
    browser.get(page)
    browser.move("#be-questioner")
    for question in (HOSTILE, "is it a dog"):
        assert not browser.all("g.target, progress")
        browser.one("#question").send_keys(question)
        browser.move("#asking button")
    assert not browser.one("#asking").is_displayed() and HOSTILE in browser.one("#dialogue").text
    browser.move("svg g:last-child")
    assert browser.all("g.target") and browser.title == "Play GuessWhat?!"
    assert all(url.startswith(page) for url in browser.fetched()) and browser.errors() == []

    (tmp_path / "games.jsonl").write_bytes(call(browser.one("#download").get_attribute("href")))
    assert run_command("inspect", tmp_path / "games.jsonl")["kind"] == "games"
    game, agent = read_rows(tmp_path / "games.jsonl")[-1], guesswhat_jax.load(study / "spiel")
    assert [(turn["question"], turn["answer"]) for turn in game["qas"]] == [
        (question, agent.answer(game, question)) for question in (HOSTILE, "is it a dog?")
    ]


def test_no_reply_waits_for_the_compiler(page, caplog):
    jax.config.update("jax_log_compiles", True)  # For the server's threads too.
    try:
        with caplog.at_level(logging.WARNING):
            for _ in range(8):
                game = call(f"{page}games", "oracle")
                game = call(f"{page}games/{game['id']}/target", 0)
                while game["moves"]:
                    game = call(f"{page}games/{game['id']}/answer", "Yes")
            assert "Compiling" not in caplog.text
            jax.jit(lambda x: x + 1)(1)
            assert "Compiling" in caplog.text
    finally:
        jax.config.update("jax_log_compiles", False)


def test_the_server_keeps_the_rules_and_its_secrets(page):
    game = call(f"{page}games", "questioner")
    assert game["target"] is None and game["belief"] is None
    for move, value in [
        ("target", 0),
        ("guess", 99),
        ("guess", "0"),
        ("question", " "),
        ("question", 7),
    ]:
        assert call(f"{page}games/{game['id']}/{move}", value) == 400
    assert call(f"{page}games/{game['id']}/question", "a" * 301) == 400
    assert call(f"{page}games/{game['id']}/guess", 0)["target"] is not None
    assert call(f"{page}games/{game['id']}/guess", 1) == 400

    assert call(f"{page}photographs/0").startswith(b"\xff\xd8")
    for path in ("photographs/17", "photographs/-1", "photographs/..%2fsecret.txt", "secret.txt"):
        assert call(page + path) == 404
    assert call(f"{page}games.jsonl", Host="elsewhere.example") == 400
    assert call(f"{page}games", "oracle", **{"Content-Type": "text/plain"}) == 415


def test_a_huge_request_is_refused_before_its_body_is_read(page):
    with socket.create_connection(("127.0.0.1", urlsplit(page).port), timeout=30) as connection:
        connection.sendall(
            b"POST /games HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(99)


def test_a_file_of_other_games_is_not_added_to(study):
    games = study / "games" / "test.jsonl.gz"
    before = games.read_bytes()
    error = command_error("serve", "--workdir", study / "spiel", "--out", games)
    assert "choose another --out" in error and games.read_bytes() == before

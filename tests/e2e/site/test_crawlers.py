"""`rate-limit`, `deny-agents` and `forebay clients`."""

import json

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.edge import ask
from tests.e2e.helpers.monitoring import ADMIN
from tests.e2e.helpers.parking import DONE, one_interface, park
from tests.server import eventually

ROUTES = """
route = [
    { path = "/search", rate-limit = "3/d" },
    { path = "/find", rewrite = "/search" },
    { path = "/blog", deny-agents = ["ExampleBot", "other spider"] },
]
"""


def statuses(server, client, *targets):
    return [ask(server, target, f"X-Forwarded-For: {client}").status for target in targets]


@one_interface
def test_each_client_has_its_own_burst_under_every_spelling(serve_mirror):
    server = serve_mirror(toml=ROUTES)
    spellings = ("/search", "//SEARCH/a", "/find?q=1", "/%73earch", "/")

    assert statuses(server, "192.0.2.1", *spellings) == [200, 200, 200, 429, 200]
    assert statuses(server, "192.0.2.2", "/search") == [200]
    assert [statuses(server, f"2001:db8::{n}", "/search")[0] for n in range(4)] == [200] * 3 + [429]
    refused = ask(server, "/search", "X-Forwarded-For: 192.0.2.1")
    assert 28_000 < int(refused.headers["Retry-After"]) <= 28_800
    server.wait_for_log("from 192.0.2.1 got 429: it is over a route's rate-limit")


@one_interface
def test_stranger_cannot_name_itself_anew(serve_mirror):
    server = serve_mirror("--forwarded-allow-ips", "none", toml=ROUTES)

    assert [statuses(server, f"192.0.2.{n}", "/search")[0] for n in range(4)] == [200] * 3 + [429]


@one_interface
def test_polls_do_not_count(serve_script, script, write):
    write("forebay.toml", 'route = [{ path = "/", rate-limit = "1/d" }]')
    script.set("/job", park("/poll"))
    script.set("/poll", Reply(202), DONE)
    server = serve_script()

    assert [ask(server, "/job").status for _ in range(2)] == [200, 429]


@one_interface
def test_agents_are_denied_by_any_part_in_any_case(serve_mirror):
    server = serve_mirror(toml=ROUTES)

    def status_for(target, *agents):
        return ask(server, target, *(f"User-Agent: {agent}" for agent in agents)).status

    assert status_for("/blog/a", "Mozilla/5.0 (compatible; examplebot/2.1)") == 403
    assert status_for("/BLOG", "curl", "é OTHER SPIDER") == 403
    assert [status_for("/blog", "curl"), status_for("/blog"), status_for("/", "ExampleBot")] == [
        200
    ] * 3
    server.wait_for_log("a route's deny-agents keeps it out")


@one_interface
def test_clients_names_who_costs_most_and_the_admin_port_does_not(serve_each, write):
    write("forebay.toml", 'route = [{ path = "/no", deny-agents = ["bot"] }]')
    code = """
    import time
    def app(environ, start_response):
        time.sleep(float(environ["QUERY_STRING"] or 0))
        start_response("200 OK", [])
        return [b""]
    """
    server = serve_each(*ADMIN, code=code)
    assert server.command("clients").stdout == "no requests in the last minutes\n"
    crawler = ("X-Forwarded-For: 2001:db8::7", "User-Agent: bot\t\x9b2J")
    ask(server, "/", "X-Forwarded-For: 192.0.2.9", "User-Agent: reader")
    for target in ("/?0.5", "/?0.5", "/no"):
        ask(server, target, *crawler)

    usage = eventually(lambda: json.loads(server.command("clients", "--json").stdout))

    rows = [(it["address"], it["requests"], it["refused"]) for it in usage["clients"]]
    assert rows == [("2001:db8::/64", 3, 1), ("192.0.2.9", 1, 0)]
    assert usage["clients"][0]["app_seconds"] > 0.9
    assert [it["agent"] for it in usage["agents"]] == ["bot\t\x9b2J", "reader"]
    assert "2001:db8::/64  bot\\t\\x9b2J" in server.command("clients").stdout
    for path in ("/status.json", "/metrics"):
        assert not any(it in server.admin(path).text for it in ("2001:db8", "192.0.2.9", "reader"))

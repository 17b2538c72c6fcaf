"""Apps that were written for nginx's 418 convention."""

import forebay
from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import read_reply
from tests.e2e.helpers.parking import log_lines, wait_for_requests

URL, ARGS = "X-OffloadToPoller-Url", "X-OffloadToPoller-Args"


def offload(url="/poll", job="7", status=418):
    return Reply(status, "teapot", [(URL, url), (ARGS, job)])


def test_tries_are_posted_a_second_apart_until_a_2xx(serve_script, script):
    script.set("/order", offload())
    script.set("/poll/7/0", Reply(400))
    script.set("/poll/7/1", Reply(202, "done", [("X-Label", "1")]))

    reply = serve_script("--park-compat").get("/order", headers={"Cookie": "session=1"})

    assert (reply.status_code, reply.text, reply.headers["x-label"]) == (202, "done", "1")
    assert URL not in reply.headers
    first, second = script.seen("/poll")
    assert (first.method, first.target, first.headers["cookie"]) == (
        "POST",
        "/poll/7/0",
        "session=1",
    )
    assert second.at - first.at >= 1


def test_anything_else_means_not_yet_until_try_60(serve_script, script, wake_socket):
    server = serve_script("--park-compat", "--wake-socket", wake_socket)
    script.set("/order", offload())
    for attempt, reply in enumerate([Reply(302), Reply(500), Reply(fault="raise"), offload()]):
        script.set(f"/poll/7/{attempt}", reply)
    connection = server.begin("/order")

    for count in range(1, 62):
        wait_for_requests(script, "/poll", count)
        forebay.wake("/poll/7")  # Or this would take a minute.

    assert read_reply(connection)[0] == 500
    assert [poll.target for poll in script.seen("/poll")] == [f"/poll/7/{n}" for n in range(61)]


def test_418_is_an_ordinary_reply_without_the_option(serve_script, script):
    script.set("/order", offload())

    reply = serve_script().get("/order")

    assert (reply.status_code, reply.text, reply.headers[URL]) == (418, "teapot", "/poll")
    assert not script.seen("/poll")


def test_only_a_418_with_a_local_path_is_offloaded(serve_script, script, upstream):
    server = serve_script("--park-compat")
    script.set("/teapot", Reply(418))
    script.set("/page", offload(status=200))
    assert [server.get(path).status_code for path in ("/teapot", "/page")] == [418, 200]

    bad = [offload(url=upstream.url), offload(job="../admin"), Reply(418, "", [(URL, "/poll")])]
    for number, reply in enumerate(bad):
        script.set(f"/order/{number}", reply)
        assert server.get(f"/order/{number}").status_code == 500
        [line] = log_lines(server, f"GET /order/{number}")
        assert URL in line

    assert {seen.method for seen in script.seen()} == {"GET"}
    assert not upstream.has_a_caller()

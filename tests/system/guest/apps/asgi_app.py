"""The routes of the `hungry` incident, without FastAPI, to start sooner."""

import asyncio

from bench.apps import incident_work as work


async def answer(path, receive):
    match path:
        case "/report":
            await asyncio.sleep(work.REPORT_WAITS[0])
            held = work.allocate(work.REPORT_MB * 1024)
            await asyncio.sleep(work.REPORT_WAITS[1])
            return held[:1]
        case "/leak":
            work.leak()
        case "/sleep":
            await asyncio.sleep(2)
        case "/upload":
            while (await receive()).get("more_body"):
                pass
        case "/download":
            return work.allocate(work.DOWNLOAD_KB)
    return work.SERVED


async def application(scope, receive, send):
    if scope["type"] == "http":
        reply = await answer(scope["path"], receive)
        headers = [(b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})
    elif scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        if (await receive()).get("bytes"):
            await send({"type": "websocket.send", "bytes": work.SERVED})

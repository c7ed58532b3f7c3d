"""How soon open pages show that a pod has turned ready."""

import asyncio
import re
import time
from collections import defaultdict

import psycopg

from rolloutweb.sandbox.identity import HOST
from tests.benchmarks.figures import judged, p95, seconds, spread
from tests.benchmarks.stand import Stand, cluster
from tests.support.browser import chromium
from tests.support.postgres import Postgres

PODS, VIEWERS = 20, 200
ONE_BY_ONE = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
_NEW_READY = r"New pods: (\d+) of"
_NOTE_CHANGES = """pattern => {
    window.shown = {};
    new MutationObserver(() => {
        const ready = document.getElementById("counts")?.textContent.match(pattern)?.[1];
        shown[ready ?? 0] ??= Date.now() / 1000;
    }).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""


def parked(stand):
    """A release at a gate, with PODS more to come: one at a time, each starting in 2 s."""
    [name] = stand.cluster.deploy(1, PODS + 1, ONE_BY_ONE)
    release = stand.start(name, "app:v2-slow2", [1, 100], "approval", surge=1)
    stand.api().wait_for_release(release, state="awaiting_approval")
    return name, release


def finish(stand, name, release):
    """Returns when each count of ready new pods was reached."""
    stand.approve(name, release, 2)
    stand.cluster.until_all_run([name], "app:v2-slow2")
    stand.api().wait_for_release(release, state="succeeded")
    return dict(enumerate(stand.cluster.pods[name].ready_at[-PODS:], start=2))


def delays(reached, shown):
    """`shown` has the time at which a page first had each count that it had at all."""
    return [
        min(at for seen, at in shown.items() if int(seen) >= count) - moment
        for count, moment in reached.items()
    ]


def one_page():
    with cluster() as kube, Stand(kube) as stand, chromium() as browser:
        [(cookie, value)], (name, release) = stand.fill("sessions", 1), parked(stand)
        page = browser.new_page()
        page.context.add_cookies([{"name": cookie, "value": value, "url": stand.url}])
        page.goto(f"{stand.url}/releases/{release}/")
        page.evaluate(_NOTE_CHANGES, _NEW_READY)
        reached = finish(stand, name, release)
        page.get_by_text(f"New pods: {PODS + 1} of").wait_for()
        samples = delays(reached, page.evaluate("shown"))
        yield spread("a pod is ready until Chromium shows it", samples)
        yield judged("p95", p95(samples), 0.5, seconds)


async def stream(port, cookie, query):
    """To be read as live.js does, since two cores cannot run 200 browsers."""
    reader, writer = await asyncio.open_connection(HOST, port, limit=2**20)
    headers = f"Host: {HOST}\r\nCookie: {'='.join(cookie)}\r\n"
    writer.write(f"GET /live/?{query} HTTP/1.1\r\n{headers}\r\n".encode())
    return reader, writer


async def follow(port, cookie, release, shown):
    reader, writer = await stream(port, cookie, f"page={release}")
    while PODS + 1 not in shown:
        page = await reader.readuntil(b"\n\n")
        shown.setdefault(int(re.search(_NEW_READY.encode(), page)[1]), time.time())
    writer.close()


def connections_of_web(stand, database):
    ports = [each.laddr.port for each in stand.processes["web"][0].net_connections() if each.raddr]
    query = "SELECT count(*) FROM pg_stat_activity WHERE client_port = ANY(%s)"
    return database.execute(query, [ports]).fetchone()[0]


async def watched(stand, cookies, database, others=()):
    """Returns the delays on all pages, and the most connections that the database had."""
    name, release = await asyncio.to_thread(parked, stand)
    shown, peak = defaultdict(dict), 0
    pages = asyncio.gather(
        *(follow(stand.port, cookie, release, shown[n]) for n, cookie in enumerate(cookies))
    )
    idle = [
        asyncio.create_task(follow(stand.port, cookie, other, shown[f"beside {other}"]))
        for other, cookie in others
    ]
    while not all(shown.values()):
        assert not any(page.done() for page in [pages, *idle]), "A stream has ended"
        await asyncio.wait([pages], timeout=0.1)
    finishing = asyncio.create_task(asyncio.to_thread(finish, stand, name, release))
    while not pages.done():
        await asyncio.wait([pages], timeout=0.2)
        peak = max(peak, connections_of_web(stand, database))
    await pages
    reached = await finishing
    assert not any(page.done() for page in idle)
    return [delay for n in range(len(cookies)) for delay in delays(reached, shown[n])], peak


async def listed(stand, cookies):
    """The delays from a request to pause or resume until each home page shows it.

    Every twentieth reader has a search of their own, which matches the release.
    """
    _, release = await asyncio.to_thread(parked, stand)
    streams = [
        await stream(stand.port, cookie, "home=" if n % 20 else f"home=q%3Dapp%26reader%3D{n}")
        for n, cookie in enumerate(cookies)
    ]
    row, samples = re.compile(rf'release-{release}\\".*?class=\\"state (\w+)'.encode()), []

    async def shows(reader, state):
        while row.search(await reader.readuntil(b"\n\n"))[1] != state:
            pass
        return time.time()

    await asyncio.gather(*(shows(reader, b"awaiting_approval") for reader, _ in streams))
    for action, state in [("pause", b"paused"), ("resume", b"awaiting_approval")] * 10:
        began = time.time()
        seen = asyncio.gather(*(shows(reader, state) for reader, _ in streams))
        await asyncio.to_thread(stand.api().post, f"releases/{release}/{action}/")
        samples += [moment - began for moment in await seen]
    for _, writer in streams:
        writer.close()
    return samples


def many_pages():
    with (
        cluster() as kube,
        Postgres() as postgres,
        Stand(kube, postgres.url) as stand,
        psycopg.connect(postgres.url, autocommit=True) as database,
    ):
        cookies = stand.fill("sessions", VIEWERS)
        connections = {}
        for count in (1, VIEWERS // 10, VIEWERS):
            samples, connections[count] = asyncio.run(watched(stand, cookies[:count], database))
            used = f"web's database connections: {connections[count]}"
            yield f"{spread(f'pages of one release: {count}', samples)}; {used}"
        yield judged("p95", p95(samples), 1, seconds)
        few, many = connections[VIEWERS // 10], connections[VIEWERS]
        yield judged("connections, against those of a tenth of the pages", many, few, str)

        others = [*zip(stand.fill("quiet_releases", VIEWERS - 1), cookies[1:], strict=True)]
        samples, connections = asyncio.run(watched(stand, cookies[:1], database, others))
        used = f"web's database connections: {connections}"
        yield f"{spread(f'one page beside {len(others)} of other releases', samples)}; {used}"
        yield judged("p95", p95(samples), 1, seconds)

        samples = asyncio.run(listed(stand, cookies))
        what = f"a pause or resumption until {VIEWERS} home pages show it"
        used = f"web's database connections: {connections_of_web(stand, database)}"
        yield f"{spread(what, samples)}; {used}"
        yield judged("p95", p95(samples), 1, seconds)

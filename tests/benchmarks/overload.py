"""Benchmark search latency, rejections and skipped stages at three times a server's capacity."""

import asyncio
import json
import random
import time
from itertools import cycle
from typing import NamedTuple

import httpx

from podoba import Client
from tests.benchmarks.cluster import compute_p95
from tests.benchmarks.common import list_image_files, print_table, write_distinct_copies
from tests.support.processes import PodobaServer

IMAGE_COUNT = 200
QUERY_COUNT = 50
CLIENT_COUNT = 4
WARM_UP_SECONDS, IDLE_SECONDS, CAPACITY_SECONDS, OVERLOAD_SECONDS = 2, 8, 8, 30
LOAD_FACTOR = 3


class Sample(NamedTuple):
    """One response. `seconds` counts from the time at which its request was due."""

    status: int
    seconds: float
    skipped_stage_count: int


class LoadGenerator:
    """Sends prebuilt requests on reused connections, at less CPU cost than an HTTP library."""

    def __init__(self, url, query_paths):
        self._url = httpx.URL(url)
        self._requests = cycle([self._build_request(path) for path in query_paths])
        self._idle_connections = []

    def _build_request(self, query_path):
        url = self._url.join("/v1/collections/default/search/upload")
        request = httpx.Request("POST", url, files={"file": query_path.read_bytes()})
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        return f"POST {url.path} HTTP/1.1\r\n{headers}\r\n".encode() + request.read()

    async def _get_connection(self):
        while self._idle_connections:
            reader, writer = self._idle_connections.pop()
            if not reader.at_eof():
                return reader, writer
            writer.close()
        return await asyncio.open_connection(self._url.host, self._url.port)

    async def _send_search(self, due_time):
        reader, writer = await self._get_connection()
        writer.write(next(self._requests))
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        seconds = time.perf_counter() - due_time
        self._idle_connections.append((reader, writer))
        skipped_count = sum("was skipped" in text for text in json.loads(body).get("warnings", []))
        return Sample(int(head.split()[1]), seconds, skipped_count)

    async def run_closed_loop(self, client_count, seconds):
        """Return the samples of clients that each send a request when the previous one ends."""
        samples, end_time = [], time.perf_counter() + seconds

        async def run_client():
            while (now := time.perf_counter()) < end_time:
                samples.append(await self._send_search(now))

        await asyncio.gather(*(run_client() for _ in range(client_count)))
        assert {sample.status for sample in samples} == {200}
        return samples

    async def run_open_loop(self, rate, seconds):
        """Return the samples of Poisson arrivals at `rate` a second, which await no response."""
        rng, tasks, due_time = random.Random(0), [], time.perf_counter()
        end_time = due_time + seconds
        while (due_time := due_time + rng.expovariate(rate)) < end_time:
            await asyncio.sleep(due_time - time.perf_counter())
            tasks.append(asyncio.create_task(self._send_search(due_time)))
        return await asyncio.gather(*tasks)


def compute_p95_ms(samples):
    return compute_p95([sample.seconds for sample in samples]) * 1000


async def measure_overload(generator):
    """Return the table's cells for one server."""
    await generator.run_closed_loop(1, WARM_UP_SECONDS)
    idle_p95_ms = compute_p95_ms(await generator.run_closed_loop(1, IDLE_SECONDS))
    start_time = time.perf_counter()
    completed_count = len(await generator.run_closed_loop(CLIENT_COUNT, CAPACITY_SECONDS))
    capacity = completed_count / (time.perf_counter() - start_time)
    samples = await generator.run_open_loop(LOAD_FACTOR * capacity, OVERLOAD_SECONDS)
    admitted = [sample for sample in samples if sample.status == 200]
    rejected_count = sum(sample.status == 429 for sample in samples)
    return (
        f"{idle_p95_ms:.0f}",
        f"{capacity:.1f}",
        f"{len(admitted) / OVERLOAD_SECONDS:.1f}",
        f"{compute_p95_ms(admitted):.0f}",
        f"{compute_p95_ms(admitted) / idle_p95_ms:.1f}x",
        f"{rejected_count / len(samples):.0%}",
        len(samples) - len(admitted) - rejected_count,
        sum(sample.skipped_stage_count for sample in admitted),
    )


def main(data_directory, work_directory):
    photos = list_image_files(data_directory / "corel1k")
    directory = write_distinct_copies(photos[::5], IMAGE_COUNT, work_directory / "photos")
    query_paths = photos[1 :: len(photos) // QUERY_COUNT]
    rows = []
    for command in ("serve", "up"):  # both open the same library, so it is indexed once
        server = PodobaServer(command, work_directory, roots=work_directory)
        try:
            with Client(server.url) as client:
                client.index(directory)
            cells = asyncio.run(measure_overload(LoadGenerator(server.url, query_paths)))
        finally:
            server.stop()
        rows.append((f"`podoba {command}`", *cells))
    columns = (
        "",
        "idle p95, ms",
        "capacity, /s",
        "admitted, /s",
        "admitted p95, ms",
        "ratio",
        "rejected",
        "errors",
        "skipped stages",
    )
    print_table(f"Searches by upload at {LOAD_FACTOR} times capacity", columns, rows)

"""CPU and memory of reading and scanning from 10 kB to 10 MB, and the latency that a long PDF adds.

python -m benchmarks.reading [--max-bytes N]
"""

import argparse
import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import psutil

from benchmarks.tables import print_heading, print_row
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from tests.support import formats
from tests.support.samples import INVOICE, build_email, build_pdf

SIZES = (10_000, 100_000, 1_000_000, 10_000_000)
ROWS_PER_PAGE = 50


def build_rows(count: int) -> list[tuple[str, ...]]:
    return [
        (f"Desk lamp, model {n}", f"{n % 28 + 1} March 2026", str(n % 9 + 1), f"{n * 7.31:,.2f}") for n in range(count)
    ]


def as_text(count: int) -> str:
    return "\n".join("\t".join(row) for row in build_rows(count))


def as_html(count: int) -> str:
    return (
        "<table>"
        + "".join("<tr><td>" + "</td><td>".join(row) + "</td></tr>\n" for row in build_rows(count))
        + "</table>"
    )


def as_pdf(count: int) -> bytes:
    lines = as_text(count).splitlines()
    return build_pdf(*("\n".join(lines[start : start + ROWS_PER_PAGE]) for start in range(0, count, ROWS_PER_PAGE)))


FORMATS: dict[str, Callable[[int], bytes]] = {
    "text": lambda count: as_text(count).encode(),
    "JSON": lambda count: json.dumps([dict(zip("abcd", row, strict=True)) for row in build_rows(count)]).encode(),
    "XML": lambda count: f"<order>{as_html(count)}</order>".encode(),
    "HTML": lambda count: as_html(count).encode(),
    "email": lambda count: build_email(as_text(count), html=as_html(count)),
    "PDF": as_pdf,
}
USUAL_ROWS = 200
# Most of these are compressed, so they are sized by their rows.
TABLE_FORMATS: dict[str, Callable[[str], bytes]] = {
    "CSV": lambda table: formats.build_csv(f"Item\tDate\tQuantity\tAmount\n{table}"),
    "DOCX": formats.build_docx,
    "RTF": formats.build_rtf,
    "XLSX": formats.build_xlsx,
    "XLS": formats.build_xls,
    "ODS": formats.build_ods,
    "ZIP": lambda table: formats.build_zip({"a.txt": table}),
    ".msg": lambda table: formats.build_msg(table, attachments={"a.txt": table.encode()}),
    "winmail": lambda table: formats.build_tnef({"a.txt": table.encode()}),
    "S/MIME": lambda table: formats.build_smime(build_email(table)),
    "base64": lambda table: formats.build_json_message({"a.txt": table.encode()}),
}


async def read_value(service: DocumentService, value: bytes) -> Text:
    return await service.read_document(await service.load_document(value))


def get_cpu_seconds() -> float:
    """CPU time of this process and its running or exited children, whose resolution is 10 ms."""
    process = psutil.Process()
    exited_seconds = process.cpu_times().children_user + process.cpu_times().children_system
    return time.process_time() + exited_seconds + sum(sum(child.cpu_times()[:2]) for child in process.children())


def get_peak_memory(process: psutil.Process) -> int:
    """Peak RSS on Linux; current RSS elsewhere."""
    try:
        with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
    except FileNotFoundError:
        return process.memory_info().rss


async def measure_reading(name: str, build: Callable[[int], bytes], sizes: list[int]) -> None:
    bytes_per_row = len(build(1000)) / 1000
    # A PDF is compressed, so it has ten times the rows of another format at the same size.
    values = [build(int(size / bytes_per_row)) for size in (sizes[:-1] if name == "PDF" else sizes)]
    async with DocumentService(DocumentSettings(processes=1)) as service:
        await read_value(service, build_pdf("Starts the subprocess for small files"))
        await read_value(service, build_pdf(*"and the one for large ones"))
        idle = max(map(get_peak_memory, psutil.Process().children()))
        for value in values:
            repeats = max(1, (50_000 if name == "PDF" else 300_000) // len(value))
            start = get_cpu_seconds()
            for _ in range(repeats):
                await read_value(service, value)
            seconds = (get_cpu_seconds() - start) / repeats
            print_cost(name, len(value), seconds, max(map(get_peak_memory, psutil.Process().children())) - idle)


async def measure_scaling(scales: list[int]) -> None:
    """Print the CPU time at each of `scales` times the usual size. Linear growth is a ratio of about 10.

    A file that takes over a second is restarted in the bulk sandbox, and its time includes that second.
    """
    ratio_headings = (f"{larger}x / {smaller}x" for smaller, larger in pairwise(scales))
    print_heading("Format", *(f"CPU ms at {scale * USUAL_ROWS:,} rows" for scale in scales), *ratio_headings)
    samples = {name: [build(as_text(USUAL_ROWS * scale)) for scale in scales] for name, build in TABLE_FORMATS.items()}
    photo = (Path(formats.__file__).parents[1] / "documents/readers/samples/photo.heic").read_bytes()
    # The HEIC library has no encoder, so the size grows by the number of photos.
    samples["HEIC"] = [formats.build_zip({f"{n}.heic": photo for n in range(scale)}) for scale in scales]
    async with DocumentService(DocumentSettings(processes=1, ocr=False, max_scanned_pages=100)) as service:
        for name, values in samples.items():
            milliseconds = []
            for value, repeats in zip(values, (30, 5, 1), strict=False):
                for count in (1, repeats):  # The first pass starts the subprocess and imports the library.
                    start = get_cpu_seconds()
                    for _ in range(count):
                        await service.read_document(await service.load_document(value), vision=True)
                milliseconds.append((get_cpu_seconds() - start) / repeats * 1e3)
            ratios = (larger / smaller for smaller, larger in pairwise(milliseconds))
            print_row(name, *(f"{value:,.1f}" for value in (*milliseconds, *ratios)))


def measure_scanning(sizes: list[int]) -> None:
    """Run in a new process, so that peak RSS measures only the scanners."""
    EntityIndex(Text(INVOICE)).amounts[0]
    idle = get_peak_memory(psutil.Process())
    for size in sizes:
        entities = EntityIndex(Text(as_text(size // 40)[:size]))
        start = time.process_time()
        assert min(len(entities.dates), len(entities.amounts)) > 0
        print_cost("Every date and amount", size, time.process_time() - start, get_peak_memory(psutil.Process()) - idle)


def print_cost(name: str, size: int, seconds: float, memory: int) -> None:
    print_row(
        name, f"{size / 1e3:,.0f}", f"{seconds * 1e3:,.2f}", f"{seconds * 1e9 / size:,.0f}", f"{memory / 1e6:,.1f}"
    )


async def measure_contention() -> None:
    small = {
        "text": INVOICE.encode(),
        "PDF": build_pdf(INVOICE),
        "email": build_email(attachments={"a.pdf": build_pdf(INVOICE)}),
    }
    long_pdf = as_pdf(500 * ROWS_PER_PAGE)
    async with DocumentService(DocumentSettings()) as service:

        async def read_small_documents(latencies: dict[str, list[float]]) -> None:
            for name, value in small.items():
                due = time.perf_counter() + 0.005  # Measure from the deadline, to include event loop lag.
                await asyncio.sleep(0.005)
                await read_value(service, value)
                latencies[name].append(time.perf_counter() - due)

        idle_latencies: dict[str, list[float]] = {name: [] for name in small}
        loaded_latencies: dict[str, list[float]] = {name: [] for name in small}
        await read_value(service, small["PDF"])  # Starts the subprocess.
        for _ in range(100):
            await read_small_documents(idle_latencies)
        start = time.perf_counter()
        long = asyncio.create_task(read_value(service, long_pdf))
        while not long.done():
            await read_small_documents(loaded_latencies)
        title = f"During a PDF of {len(long.result().parts)} pages ({time.perf_counter() - start:.1f} s)"
    print_heading(title, "Documents", "Worst added latency", "Median when idle", "Worst when idle")
    for name in small:
        baseline, count = median(idle_latencies[name]), len(loaded_latencies[name])
        delay = max(loaded_latencies[name]) - baseline
        print_row(name, count, *(f"{each * 1e3:.1f} ms" for each in (delay, baseline, max(idle_latencies[name]))))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--max-bytes", type=int, choices=SIZES[1:], default=SIZES[-1])
    sizes = list(SIZES[: SIZES.index(parser.parse_args().max_bytes) + 1])
    print_heading("Format", "kB", "CPU ms", "CPU ms per MB", "Added memory, MB")
    for name, build in FORMATS.items():
        await measure_reading(name, build, sizes)
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        await asyncio.wrap_future(executor.submit(measure_scanning, sizes))
    await measure_scaling([size // sizes[0] for size in sizes[:-1]])
    await measure_contention()


if __name__ == "__main__":
    asyncio.run(main())

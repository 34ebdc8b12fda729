"""Two Ray nodes on this machine must give one process's outputs, whatever is killed on the way."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import parser_for, show
from benchmarks.survival.isolated import isolated
from textmi.synthetic.translation import NoisyTranslation

TEXTMI, ADDRESS = [sys.executable, "-m", "textmi"], "127.0.0.1:6379"
FILES, ROWS_A_FILE = 8, 500
JOBS = {
    "score": ["score", "run", "in/*.tsv", "--json", "--pairs"],
    "filter": ["filter", "in/*.tsv", "--model=saved", "--json", "--out"],
}


def prepare() -> None:
    Path("in").mkdir()
    for seed, name in enumerate(["train.tsv", *(f"in/{n}.tsv" for n in range(FILES))]):
        pairs = NoisyTranslation().sample(
            ROWS_A_FILE if seed else 3000, np.random.default_rng(seed)
        )
        noisy = [(pairs[n - (n % 5 == 0)][0], target) for n, (_, target) in enumerate(pairs)]
        Path(name).write_text("".join(f"{y}\t{x}\n" for y, x in noisy))
    output([*TEXTMI, "train", "train.tsv", "--config=tiny", "--out=run"])
    output(
        [*TEXTMI, "filter", "in/0.tsv", "in/1.tsv", "--model=run", "--save=saved", "--encoder=none"]
    )


def output(command: list[str]) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


@contextmanager
def two_nodes() -> Iterator[None]:
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    from ray.cluster_utils import Cluster  # after those settings, which it reads at once

    head = {"num_cpus": 1, "gcs_server_port": 6379, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        cluster.add_node(num_cpus=1)
        yield
    finally:
        cluster.shutdown()


def kill_a_worker(_: "subprocess.Popen[bytes]") -> None:
    own_network = Path("/proc/self/ns/net").readlink()
    workers = output(["pgrep", "-f", "^ray::MapWorker"]).decode().split()
    worker = next(pid for pid in workers if Path(f"/proc/{pid}/ns/net").readlink() == own_network)
    os.kill(int(worker), signal.SIGKILL)


MISHAPS: dict[str, Callable[["subprocess.Popen[bytes]"], None]] = {
    "nothing": lambda _: None,
    "worker": kill_a_worker,
    "driver": lambda driver: driver.kill(),
}


def contents(folder: str) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def measure(job: str) -> Iterator[dict[str, Any]]:
    expected = output([*TEXTMI, *JOBS[job], f"{job}/"])
    for killed, mishap in MISHAPS.items():
        out = f"{job}-{killed}"
        command = [*TEXTMI, *JOBS[job], f"{out}/", f"--ray={ADDRESS}", "--resume"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as driver:
            while (
                not (done := [*Path().glob(f"{out}.parts/results-*/0*")]) and driver.poll() is None
            ):
                time.sleep(0.002)
            mishap(driver)
            printed = driver.communicate()[0]
        printed = output(command) if killed == "driver" else printed
        yield {
            "job": job,
            "killed": killed,
            "after_batches": f"{len(done)} of {FILES}",
            "same_result": json.loads(printed) == json.loads(expected),
            "same_files": contents(out) == contents(job),
        }


if __name__ == "__main__":
    arguments = parser_for(__doc__, JOBS).parse_args()
    if not os.environ.get("TEXTMI_IS_ISOLATED"):
        os.environ |= {"TEXTMI_IS_ISOLATED": "1", "OMP_NUM_THREADS": "1"}
        sys.exit(subprocess.call(isolated(sys.executable, "-m", __spec__.name, *sys.argv[1:])))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        prepare()
        with two_nodes():
            rows = [row for job in arguments.cases or JOBS for row in measure(job)]
    show(rows, arguments.json)
    sys.exit(not all(row["same_result"] and row["same_files"] for row in rows))

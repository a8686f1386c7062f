"""What a card has been shown to run rightly, and how fast. `gpu_utd.proof` finds out, once, in a process of its own.

A kernel that faults poisons the CUDA context of its process, so the run's own must not be the first to try it.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path

import torch

from gpu_utd.package import source_digest, user_cache, versions
from gpu_utd.runtime.files import write_json

PROOF = (sys.executable, "-P", "-m", "gpu_utd.proof")
MARK = "verdict "  # begins each line of the proof's output that is one, since libraries print too
PATIENCE = 300  # seconds for the checks to compile and run; longer is a hang


@dataclass(frozen=True)
class Verdict:
    fault: str | None = None
    rates: dict[str, float] = field(default_factory=dict)  # of a search: pairs of vectors a second, by their width
    lasting: bool = True  # or else the card was too busy to tell, and the next run asks again


def verdicts_on(checks: Sequence[str], device: torch.device, proof: Sequence[str] = PROOF) -> dict[str, Verdict]:
    """Those that were kept for this card, driver, libraries and source. The rest are found now, and kept."""
    path, known = user_cache() / "cards" / f"{_setup(device)}.json", {}
    with suppress(OSError, ValueError, TypeError, AttributeError):
        known = {name: Verdict(**verdict) for name, verdict in json.loads(path.read_bytes()).items()}
    if all(name in known for name in checks):
        return {name: known[name] for name in checks}
    while waiting := [name for name in checks if name not in known]:
        known |= _checked(waiting, device, proof)
    with suppress(OSError):  # a home that cannot be written costs only time
        write_json(path, {name: asdict(verdict) for name, verdict in known.items() if verdict.lasting})
    return {name: known[name] for name in checks}


def _checked(checks: list[str], device: torch.device, proof: Sequence[str]) -> dict[str, Verdict]:
    """The checks up to the first that fails. One that gave no verdict has ended its process."""
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    try:
        done = subprocess.run(
            [*proof, str(device), *checks], env=os.environ | {"PYTHONPATH": path}, capture_output=True, timeout=PATIENCE
        )
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        output, ending = done.stdout, Verdict(f"crashed with status {done.returncode}" + (said and f": {said}"))
    except subprocess.TimeoutExpired as late:
        output, ending = late.stdout or b"", Verdict(f"did not finish in {PATIENCE} s")
    lines = (line.removeprefix(MARK) for line in output.decode(errors="replace").splitlines() if line.startswith(MARK))
    found = [Verdict(**json.loads(line)) for line in lines]
    return dict(zip(checks, found if found and found[-1].fault else [*found, ending], strict=False))


def _setup(device: torch.device) -> str:
    """All that a verdict depends on. Triton builds its launcher with a C compiler and Python's headers."""
    driver = b""
    with suppress(OSError, subprocess.SubprocessError):  # torch has no public call for it
        driver = subprocess.check_output(["nvidia-smi", "--query-gpu=driver_version", "--format=csv"], timeout=30)
    compilers = [shutil.which(name) for name in (os.environ.get("CC", "cc"), "gcc", "clang")]
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return sha256(repr((card, driver, versions(), source_digest(), compilers, headers)).encode()).hexdigest()[:32]

"""Compile every kernel for several cards, with no GPU, and report its registers, spills and shared memory."""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.report import report
from gpu_utd.launch import THREADS, triton_module
from gpu_utd.package import shipped
from gpu_utd.search.fused import TILES, Tile, constants, padded_width

SHARED_BYTES = {75: 64 << 10, 80: 163 << 10, 86: 99 << 10, 90: 227 << 10, 100: 227 << 10, 120: 99 << 10}
POINTERS = {
    "vectors": "*fp16",
    **dict.fromkeys(["maxima", "similarity"], "*fp32"),
    **dict.fromkeys(["tasks", "visits", "spans", "member_spans"], "*i64"),
    **dict.fromkeys(["members", "index"], "*i32"),
}
SELECTION = shipped("kernels") / "selection.cu"


def cuda_resources(card: int) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-arch=sm_{card}", f"-DTHREADS={THREADS}", "-std=c++17", "-Xptxas=-v", "-Werror=all-warnings"]
        command = ["nvcc", "-cubin", *flags, "-o", f"{folder}/kernels.cubin", str(SELECTION)]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    for name, stack, registers, rest in re.findall(
        r"entry function '(\w+)'.*?(\d+) bytes stack.*?Used (\d+)([^\n]*)", log, re.S
    ):
        shared = sum(map(int, re.findall(r"(\d+) bytes smem", rest)))
        yield {
            "card": f"sm_{card}",
            "kernel": name,
            "registers": int(registers),
            "spilled": int(stack),
            "shared": shared,
        }


def compiled(name: str, card: int, shape: dict[str, int]):
    """A Triton kernel as a launch would build it: with aligned tensors and chunks."""
    import triton
    from triton.backends.compiler import GPUTarget

    kernel = getattr(triton_module(), name)
    fixed = {key: value for key, value in shape.items() if key.isupper()}
    types = {key: "constexpr" if key in fixed else POINTERS.get(key, "i32") for key in kernel.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, key in enumerate(types) if key in POINTERS or key == "chunk"}
    options = {key: value for key, value in shape.items() if key not in fixed}
    return triton.compile(
        triton.compiler.ASTSource(kernel, types, fixed, aligned), GPUTarget("cuda", card, 32), options
    )


def triton_resources(name: str, card: int, tile: Tile, width: int, **more: int) -> dict:
    from triton import knobs

    binary = compiled(name, card, {**constants(tile, padded_width(width)), **more})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cubin").write_bytes(binary.asm["cubin"])
        command = [knobs.nvidia.cuobjdump.path, "-res-usage", f"{folder}/kernel.cubin"]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    product = re.search(r"tcgen05\.mma|wgmma|mma\.sync", binary.asm["ptx"])
    return {
        "card": f"sm_{card}",
        "kernel": " ".join([name, f"D={width}", *(f"{key.lower()}={value}" for key, value in more.items())]),
        "registers": int(usage["REG"]),
        "spilled": int(usage["STACK"]),
        "shared": binary.metadata.shared,
        "products": product[0] if product else "no tensor cores",
    }


def search_resources(card: int, every: bool = True) -> Iterator[dict]:
    """The kernels of the default method and the paper's; with `every`, also of the largest k and width."""
    tiles = TILES[max(least for least in TILES if least <= SHARED_BYTES[card])]
    yield triton_resources("chunk_maxima", card, tiles.narrow, 160)
    yield triton_resources("best_groups", card, tiles.visits, 160, KEEP=8, GROUP=32)
    yield triton_resources("chunk_products", card, tiles.visits, 780)
    if every:
        yield triton_resources("chunk_maxima", card, tiles.wide, 780)
        for width, keep in [(160, 4), (160, 16), (160, 64), (780, 16)]:
            yield triton_resources("best_groups", card, tiles.visits, width, KEEP=keep, GROUP=32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cards", nargs="*", type=int, default=[75, 80, 86, 90], help=f"of {list(SHARED_BYTES)}")
    rows = [
        {**row, "fits": row["shared"] <= SHARED_BYTES[card]}
        for card in parser.parse_args().cards
        for row in (*cuda_resources(card), *search_resources(card))
    ]
    report("gpu_resources", rows, "compiled, not run; spilled and shared are bytes")


if __name__ == "__main__":
    main()

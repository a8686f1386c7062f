from pathlib import Path
from runpy import run_path
from shutil import rmtree

from setuptools import find_packages, setup

CLUSTER = ["ray>=2.60"]
CPU = ["faiss-cpu>=1.12; sys_platform != 'darwin'"]  # on a Mac its wheel cannot run beside torch's
PRETRAINED = ["transformers>=5"]

rmtree("build/lib", ignore_errors=True)  # pip builds in the clone, and would ship the modules of an earlier version

setup(
    name="gpu_utd",
    version=run_path("gpu_utd/package.py")["VERSION"],
    description="Find the recurring words in speech that nobody has transcribed",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11,<3.14",
    packages=[*find_packages(include=["gpu_utd*"]), "gpu_utd.conf", "gpu_utd.kernels"],
    package_dir={"gpu_utd.conf": "conf", "gpu_utd.kernels": "kernels"},
    package_data={
        "gpu_utd": ["demo/*", "demo/audio/*"],
        "gpu_utd.conf": ["*.yaml", "*/*.yaml"],
        "gpu_utd.kernels": ["*.cu"],
        "gpu_utd.output": ["page/*", "*.praat"],
    },
    entry_points={"console_scripts": ["gpu-utd = gpu_utd.cli.main:main"]},
    install_requires=[
        "av>=14,<19",  # 19, which Python 3.12 and later would get, has no `metadata_errors`
        "charset-normalizer>=3",
        "cloudpickle>=3",
        "filelock>=3.10",
        "huggingface-hub>=2",
        "hydra-core>=1.3.8,<1.4",
        "loky>=3.5",
        "matplotlib>=3.8",
        "numba>=0.63",
        "numpy>=2.0.1",
        "platformdirs>=4",
        "praatio>=6.1",
        "psutil>=5.9.6",
        "pympi-ling>=1.71",
        "rapidfuzz>=3.8",
        "regex>=2023.3",
        "rich>=13",
        "safetensors>=0.4",
        "scipy>=1.15",
        "silero-vad>=6.3",
        "soundfile>=0.13",
        "soxr>=0.5",
        "torch>=2.11",
        "xxhash>=3.4",
    ],
    extras_require={
        "cluster": CLUSTER,
        "cpu": CPU,
        "gpu": ["faiss-gpu>=1.15", "cupy-cuda13x>=14", "triton>=3.6"],
        "pretrained": PRETRAINED,
        "test": [
            "ray==2.61.*; sys_platform == 'linux'",  # tests/ray_head.py starts it through its private API
            *CPU,
            *PRETRAINED,
            "build",
            "hydra-submitit-launcher",
            "hypothesis",
            "marionette-driver",
            "mypy",
            "pandas",
            "playwright",
            "pytest",
            "ruff",
            "types-psutil",
            "zerospeech-tde==2.0.3; sys_platform == 'linux' or python_version < '3.13'",  # or it needs a compiler
        ],
    },
)

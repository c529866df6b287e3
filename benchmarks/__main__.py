"""Run the benchmarks, or those that are named, and write their tables into docs/speed.md."""

import os
import platform
import re
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "speed.md"

SECTIONS = {
    "machine": ("__main__", "machine"),
    "gradients": ("gradients", "report"),
    "others": ("gradients", "report_others"),
    "arrays": ("arrays", "report"),
    "second": ("second", "report"),
    "training": ("training", "time_table"),
    "cluster": ("cluster", "report"),
    "startup": ("startup", "report"),
    "growth": ("startup", "report_growth"),
    "interfaces": ("interfaces", "report"),
}


def machine():
    from graphnn.runtime.native import jit, threads

    libraries = ("numpy", "scipy", "llvmlite", "jax", "torch", "casadi", "drjit", "backpack-for-pytorch")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in libraries)
    host = jit.host()
    return (
        f"Measured on {threads.cores()} cores of a {host.name} processor with {64 * host.width}-bit vectors, under "
        f"{platform.system()} and Python {platform.python_version()}, with {versions}."
    )


def write(name):
    module, function = SECTIONS[name]
    text = getattr(import_module(f"benchmarks.{module}"), function)()
    print(text, end="\n\n", flush=True)
    between = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(between.sub(lambda _: text + "\n", PAGE.read_text("utf-8"), count=1), "utf-8")


def main(names):
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"Unknown: {', '.join(unknown)}. The benchmarks are {', '.join(SECTIONS)}.")
    # These pin OpenBLAS to older kernels, for every engine that uses it.
    pinned = [os.environ.pop(variable, None) for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")]
    if len(names) == 1 and not any(pinned):
        write(names[0])
        return
    for name in names or SECTIONS:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])

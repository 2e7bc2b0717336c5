"""With SANITIZE=1, the tests' servers load a build of the extension with ASan and UBSan."""

import os
import re
import subprocess
from pathlib import Path

from support.folders import public_folder

ENABLED = os.environ.get("SANITIZE") == "1"

_FLAGS = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
MAKE_ARGUMENTS = [f"COPT={_FLAGS}"] if ENABLED else []
_REPORT = re.compile(r"^.*(?:ERROR: AddressSanitizer|runtime error: )(?:.*\n){1,40}", re.MULTILINE)


def wrap(server: Path) -> Path:
    """A program that runs the server, which is not instrumented, with ASan's runtime."""
    folder = public_folder("sanitizer")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()

    # This empty library starts ASan before all others. Left to start at the first malloc, which
    # p11-kit makes inside newlocale(), it would corrupt glibc's locale lock and hang the server.
    first = folder / "first.so"
    flags = ["-shared", "-fsanitize=address", "-Wl,-z,initfirst"]
    subprocess.run(["gcc", *flags, "-xc", os.devnull, "-o", first], check=True)

    # PostgreSQL frees nothing when a process exits.
    program = folder / "postgres"
    program.write_text(
        "#!/bin/sh\n"
        "export ASAN_OPTIONS=detect_leaks=0:abort_on_error=1\n"
        "export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1\n"
        f'LD_PRELOAD="{runtime} {first} $LD_PRELOAD" exec "{server}" "$@"\n'
    )
    program.chmod(0o755)
    return program


def reports(log: str) -> str:
    """What the sanitizers wrote in a server's log."""
    return "".join(_REPORT.findall(log))

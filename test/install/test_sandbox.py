"""tools/sandbox, run as a user runs it."""

import signal
import subprocess
from pathlib import Path

from support.cluster import REPOSITORY

SANDBOX = REPOSITORY / "tools/sandbox"


def test_a_command_gets_the_sandbox_and_gives_its_status():
    script = """
        echo "$PGHOST"
        ls "$SANDBOX_TABLES/dbo" | xargs
        psql -XAt -c 'SHOW shared_preload_libraries' -c 'SELECT srvname FROM pg_foreign_server'
        exit 7
    """
    result = subprocess.run([SANDBOX, "sh", "-c", script], capture_output=True, text=True)
    assert result.returncode == 7, result.stderr

    socket_folder, *lines = result.stdout.splitlines()
    assert lines == ["Customers DimStore Events FactSales", "pg_fabric", "sales"]
    assert not Path(socket_folder).exists()


def test_it_outlasts_an_interrupt_and_cleans_up_when_terminated():
    script = """
        echo "$PGHOST"; read -r _
        psql -XAt -c "SELECT 'still here'"; read -r _
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([SANDBOX, "sh", "-c", script], **pipes) as process:
        socket_folder = Path(process.stdout.readline().strip())
        process.send_signal(signal.SIGINT)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "still here\n"

        process.terminate()
        assert process.wait(timeout=30) == 128 + signal.SIGTERM
    assert not socket_folder.exists()

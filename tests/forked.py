"""Runs a console script in a process of its own, forked from one that has already imported the big libraries."""

import multiprocessing
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired

SCRIPTS = (
    {"babycl", "nbdev-test"} if sys.platform == "linux" else set()
)  # elsewhere, forking after torch is unsafe
LIBRARIES = "torch torchvision matplotlib.figure nbdev.test pyarrow pydantic scipy.stats sklearn.linear_model".split()


def _main(words, cwd, environment, folder):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)
    sys.argv, tempfile.tempdir = words, folder
    for number in (1, 2):
        os.dup2(os.open(Path(folder, str(number)), os.O_WRONLY | os.O_CREAT), number)
    runpy.run_path(shutil.which(words[0]), run_name="__main__")


def run_forked(words, cwd, timeout):
    (context := multiprocessing.get_context("forkserver")).set_forkserver_preload(LIBRARIES)
    with tempfile.TemporaryDirectory() as folder:
        (
            process := context.Process(target=_main, args=(words, cwd, dict(os.environ), folder))
        ).start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise TimeoutExpired(words, timeout)
        return CompletedProcess(
            words, process.exitcode, *(Path(folder, name).read_text("utf-8") for name in "12")
        )

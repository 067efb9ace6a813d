"""Runs a console script in a process of its own, forked from one that has already imported the big libraries."""

import multiprocessing
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess, Popen, TimeoutExpired

CAN_FORK = sys.platform == "linux"  # elsewhere, forking after torch is unsafe
SCRIPTS = {"babycl", "nbdev-test", "papermill"} if CAN_FORK else set()
LIBRARIES = """
    torch torchvision matplotlib.pyplot scipy.stats sklearn.linear_model nbdev.test papermill.cli
    faker simplemma babycl.cli babycl.playroom babycl.experiment babycl.evaluation babycl.report.page
""".split()


def skip_syncing():
    "Only a power cut needs a file to reach the disk at once, and each wait takes milliseconds."
    os.fsync = lambda descriptor: None


def _main(words, cwd, environment, folder):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)
    skip_syncing()
    sys.argv = words
    if folder:
        tempfile.tempdir = folder
        for number in (1, 2):
            os.dup2(os.open(Path(folder, str(number)), os.O_WRONLY | os.O_CREAT), number)
    runpy.run_path(shutil.which(words[0]), run_name="__main__")


class _Forked:
    "As much of `Popen` as the tests use. What it prints goes to the files 1 and 2 in `folder`."

    def __init__(self, words, cwd, folder=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(LIBRARIES)
        self.words = words
        self.process = context.Process(target=_main, args=(words, cwd, dict(os.environ), folder))
        self.process.start()
        self.kill = self.process.kill
        self.terminate = self.process.terminate

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=None):
        self.process.join(timeout)
        if self.process.is_alive():
            self.kill()
            raise TimeoutExpired(self.words, timeout)
        return self.process.exitcode


def start_script(words):
    "A process for a test to watch, and to kill."
    words = [str(word) for word in words]
    return _Forked(words, os.getcwd()) if CAN_FORK else Popen(words)


def run_forked(words, cwd, timeout):
    with tempfile.TemporaryDirectory() as folder:
        status = _Forked(words, cwd, folder).wait(timeout)
        printed = [Path(folder, name).read_text("utf-8") for name in "12"]
        return CompletedProcess(words, status, *printed)

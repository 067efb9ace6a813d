"""A comparison through submitit's local executor."""

import errno
import json
import os
import pickle
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from babycl.compare.cluster import make_executor, run_all
from babycl.compare.running import compare
from babycl.core import UserError, claim
from babycl.trainer import Callback

QUICK = dict(
    methods="cl-cvcl", seeds=1, preset="tiny", segment_seconds=60, threads=1, checkpoint_seconds=0
)


def test_a_pre_empted_job_is_requeued_and_ends_as_if_it_were_not(tmp_path, stream, trials):
    class PreEmpt(Callback):  # defined here, so that it travels to the job by value
        def after_step(self, trainer):
            if trainer.step == 20 and not (tmp_path / "struck").exists():
                (tmp_path / "struck").touch()
                os.kill(os.getpid(), signal.SIGUSR2)

    on_cluster = dict(
        afc=trials, cluster="local", resources="timeout_min=30", callbacks=[PreEmpt()], **QUICK
    )
    found, here = (
        compare(stream, tmp_path / "jobs", **on_cluster),
        compare(stream, tmp_path / "here", afc=trials, **QUICK),
    )
    assert found["finished"] and found["summary"] == here["summary"]
    there, usual = (
        next(tmp_path.glob(f"{name}/runs/*/model.safetensors")).read_bytes()
        for name in ("jobs", "here")
    )
    [log] = tmp_path.glob("jobs/jobs/*.err")
    assert there == usual and "Carrying on from update 19." in log.read_text()
    assert not list(tmp_path.glob("jobs/jobs/*.pkl"))  # which held the options

    compare(stream, tmp_path / "jobs", **on_cluster)
    assert list(tmp_path.glob("jobs/jobs/*.err")) == [log]  # nothing was left to submit


def test_a_failed_job_is_reported(shell, stream, trials):
    flags = "--methods cl-cvcl --lr 1e30 --preset tiny --seeds 1 --cluster local --resources timeout_min=9".split()
    [failed] = json.loads(
        shell("babycl", "compare", stream, *flags, "--afc", trials, status=1).stdout
    )["failed"]
    assert "Training diverged" in failed["error"]


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    "Puts shell scripts in place of Slurm's commands."

    def install(**commands):
        for name, script in {"srun": "", **commands}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return install


def test_slurm_is_asked_for_the_resources(tmp_path, stream, trials, slurm):
    slurm(sbatch=f'cp "$1" "{tmp_path}/script"; echo "No such queue." >&2; exit 1')
    how = QUICK | dict(
        seeds=3, afc=trials, cluster="slurm", device="cuda"
    )  # which a login node need not have
    with pytest.raises(UserError, match="refused the jobs: No such queue"):
        compare(
            stream,
            tmp_path / "out",
            resources="partition=a,b,time=12:00:00,gpus_per_node=a100:1,array_parallelism=2,"
            "setup=module load cuda && export A=1",
            **how,
        )
    script = (tmp_path / "script").read_text()
    assert all(
        f"#SBATCH --{line}\n" in script
        for line in ["partition=a,b", "time=720", "gpus-per-node=a100:1", "array=0-2%2"]
    )
    assert "\nmodule load cuda && export A=1\n" in script
    with pytest.raises(UserError, match="partitoin"):
        compare(stream, tmp_path / "out", resources="partitoin=gpu", **how)


def test_a_suspended_job_is_waited_for(tmp_path, slurm, monkeypatch):
    slurm(sbatch="echo Submitted batch job 7", sacct='echo "JobID|State"; echo "7|SUSPENDED"')
    executor = make_executor("slurm", "", tmp_path / "jobs")
    waits = []

    def wait(seconds):  # the job ends during the third
        waits.append(seconds)
        if len(waits) == 3:
            (tmp_path / "jobs/7_0_result.pkl").write_bytes(pickle.dumps(("success", "")))

    monkeypatch.setattr("submitit.core.core._time.sleep", wait)
    monkeypatch.setattr("submitit.core.core.Job._results_timeout_s", 0)
    assert run_all(executor, [int]) == [""]


def without_flock(monkeypatch, number):
    def refuse(*args):
        raise OSError(number, "Not supported")

    monkeypatch.setattr("fcntl.flock", refuse)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP, 524])
def test_a_file_system_without_locks_gets_a_lease(number, tmp_path, monkeypatch):
    without_flock(monkeypatch, number)
    with claim(tmp_path, "config.json"):
        assert (tmp_path / ".lock.lease").exists()


def test_without_flock_a_dead_jobs_folder_is_taken_over_and_a_live_ones_is_not(
    tmp_path, monkeypatch
):
    without_flock(monkeypatch, errno.ENOSYS)
    monkeypatch.setattr("babycl.core._LEASE_SECONDS", 1.0)
    lease = tmp_path / ".lock.lease"
    with claim(tmp_path, "config.json"):
        left_behind = lease.read_text().replace(socket.gethostname(), "another-node")
        with ThreadPoolExecutor() as other, pytest.raises(UserError, match="in use by another"):
            other.submit(claim(tmp_path, "config.json").__enter__).result()

    assert "another-node" in left_behind
    lease.write_text(left_behind)
    with claim(tmp_path, "config.json"):
        assert "another-node" not in lease.read_text()

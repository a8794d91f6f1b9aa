import itertools
import json
import os
import signal
import sys
import threading
import time

import pytest

from maml_pointnet.experiments.jobs import Job, run_jobs


def job(tmp_path, name, code):
    imports = "import json, os, pathlib, signal, sys, time\n"
    return Job(name, [[sys.executable, "-c", imports + code]], tmp_path / f"{name}.log")


def test_each_gpu_takes_one_job_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    code = "t = time.time(); time.sleep(0.1); print(json.dumps([os.environ[{!r}], t, time.time()]))"
    jobs = [job(tmp_path, str(n), code.format("CUDA_VISIBLE_DEVICES")) for n in range(5)]
    jobs.insert(1, job(tmp_path, "killed", "os.kill(os.getpid(), 9)"))

    assert list(run_jobs(jobs, gpus=2)) == ["killed"]

    spans = sorted(json.loads((tmp_path / f"{n}.log").read_text()) for n in range(5))
    assert {gpu for gpu, _, _ in spans} == {"4", "7"}
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in itertools.pairwise(spans))


def test_jobs_share_a_device_when_asked(tmp_path):
    code = "here = pathlib.Path({!r}); (here / {!r}).touch(); signal.alarm(30)\n"
    code += "while len([*here.glob('*.up')]) < 2: time.sleep(0.01)"
    jobs = [job(tmp_path, name, code.format(str(tmp_path), f"{name}.up")) for name in "ab"]
    assert run_jobs(jobs, gpus=1, at_once=2) == {}


def test_jobs_on_a_cpu_divide_its_cores(tmp_path):
    code = "time.sleep(0.2); print(sorted(os.sched_getaffinity(0)))"
    jobs = [job(tmp_path, name, code) for name in "ab"]
    assert run_jobs(jobs, gpus=0, at_once=2) == {}
    first, second = ({*json.loads(job.log.read_text())} for job in jobs)
    assert first | second == os.sched_getaffinity(0)
    assert not first & second or len(first | second) == 1


def test_a_signal_lets_the_running_job_save_and_starts_no_other(tmp_path):
    code = "signal.signal(15, lambda *_: (time.sleep(0.2), sys.exit('saved')))\n"
    jobs = [job(tmp_path, name, code + "print('up', flush=True); time.sleep(60)") for name in "ab"]

    def stop():
        while not (jobs[0].log.exists() and jobs[0].log.read_text()):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_jobs(jobs, gpus=0)
    assert jobs[0].log.read_text().split() == ["up", "saved"]
    assert not jobs[1].log.exists()

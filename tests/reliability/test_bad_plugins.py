import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

from metaserver.errors import PluginFailed
from metaserver.scoring.failed_models import FailedModels
from tests.support.daemon import Daemon, eventually
from tests.support.kills import have_ended

HANG = "no answer within"
KINDS = ("method", "similarity", "quality")
REASONS = {
    "raises": "ZeroDivisionError: division by zero (faulty.py, line 13)",
    "hangs": HANG,
    "segfaults": "Segmentation fault",
    "eats": "MB of memory",
    "exits": "SystemExit",
    "vanishes": "exit code 3",
    "nan": "NaN",
    "shape": "shape",
}
METHOD = """
import ctypes, os, pathlib, subprocess, sys, time
import numpy as np
from metaserver.hookspecs import *

class Method(Consensus):
    name, description = "added", ""
    def score(self, evidence, parameters):
        return Verdict(evidence.similarity[self.similarities(parameters, evidence.target)[0]].mean(axis=1))

@hookimpl
def register_methods(register):
    register(Method())
"""
AT_LOAD = {
    "raises.py": ("1 / 0", "ZeroDivisionError"),
    "unmarked.py": ("def register_methods(register): pass", "no function marked @hookimpl"),
    "typo.py": ("def", "SyntaxError"),
    "exits.py": ("raise SystemExit(3)", "SystemExit"),
    "hangs.py": ("import time; time.sleep(600)", HANG),
    "segfaults.py": ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
    "unfinished.py": (METHOD + "Method.name = 7", "must be text"),
}


def daemon_with(folder, plugins, timeout, **environment):
    (folder / "plugins").mkdir(parents=True)
    for name, source in plugins.items():
        (folder / "plugins" / name).write_text(source)
    scoring = f'method = "refall"\ncolumns = []\nplugin_timeout = {timeout}\nplugin_memory_mb = 250'
    return Daemon(folder, f'plugins = "plugins"\n[scoring]\n{scoring}', environment=environment)


def failure_of(daemon, method):
    status, body = daemon.request(f"/api/targets/SIM1/ranking?method={method}")
    return status == 503 and body["error"]


@pytest.mark.parametrize("hanging", [False, True])
def test_every_fault_costs_one_column_and_is_named(tmp_path, pool, hanging):
    """Hangs have a daemon of their own, so that on a busy machine no other fault passes for one."""
    reasons = {fault: reason for fault, reason in REASONS.items() if (reason == HANG) == hanging}
    at_load = {name: case for name, case in AT_LOAD.items() if (case[1] == HANG) == hanging}
    plugins = {name: source for name, (source, _) in at_load.items()}
    plugins["faulty.py"] = (Path(__file__).parent / "plugins" / "faulty.py").read_text()
    if hanging:
        plugins["choosy.py"] = METHOD + "Method.similarities = lambda *_: time.sleep(600)"
    with daemon_with(tmp_path, plugins, 3 if hanging else 600, FAULTS=" ".join(reasons)) as daemon:
        daemon.add_target("SIM1", pool.sequence)
        daemon.upload("SIM1", pool.files[:1])
        columns = {f"{kind}-{fault}": reasons[fault] for kind in KINDS for fault in reasons}
        columns |= {"added": HANG} if hanging else {}
        for name, reason in columns.items():
            error = eventually(partial(failure_of, daemon, name))
            assert f"plugin {name} failed" in error and reason in error
        assert daemon.get("/api/targets/SIM1")["failing_plugins"].keys() == columns.keys()
        eventually(lambda: f"plugin {name} failed" in daemon.get("/targets/SIM1").decode())

        page = daemon.get("/targets/SIM1").decode()
        failures = {each["plugin"]: each["reason"] for each in daemon.get("/api/plugins")["failures"]}
        for file, (_, reason) in at_load.items():
            assert reason in failures[file] and file in page

        daemon.upload("SIM1", pool.files[1:6])
        assert all(model["score"] > 0 for model in daemon.ranking("SIM1", models=6)["models"])


def test_a_model_that_crashes_a_scorer_is_set_aside_for_good(tmp_path, pool):
    source = f"""{METHOD}
class Fussy(Quality):
    name, description = "fussy", ""
    def judge(self, model, target):
        if model.prediction.name == "gamma_TS1":
            print("crashing", flush=True)
            ctypes.string_at(0)
        return 1

Method.qualities = lambda *_: ["fussy"]
register_qualities = hookimpl(lambda register: register(Fussy()))
"""

    def unscored(daemon, method, models):
        ranking = daemon.ranking("SIM1", f"method={method}", models)
        return [model["model"] for model in ranking["models"] if model["score"] is None], ranking["notes"]

    with daemon_with(tmp_path, {"fussy.py": source}, timeout=60) as daemon:
        daemon.add_target("SIM1", pool.sequence)
        daemon.upload("SIM1", pool.files[:6])
        aside, notes = unscored(daemon, "added", 6)
        assert aside == ["gamma_TS1"] and "fussy" in notes[-1]
        crashes = daemon.log.count("crashing")
        daemon.stop()
        daemon.start().upload("SIM1", pool.files[6:8])
        assert unscored(daemon, "added", 8)[0] == ["gamma_TS1"]
        assert unscored(daemon, "refall", 8)[0] == []
        assert daemon.log.count("crashing") == crashes


def test_a_hung_scorer_is_named_before_its_trials_end_and_comes_back_if_they_succeed(tmp_path, pool):
    source = f"""{METHOD}
class Stuck(Quality):
    name, description = "stuck", ""
    def judge(self, model, target):
        while not pathlib.Path("released").exists():
            time.sleep(0.05)
        return 1

Method.qualities = lambda *_: ["stuck"]
register_qualities = hookimpl(lambda register: register(Stuck()))
"""
    with daemon_with(tmp_path, {"stuck.py": source}, timeout=4) as daemon:
        daemon.add_target("SIM1", pool.sequence)
        daemon.upload("SIM1", pool.files[:6])
        eventually(lambda: "plugin stuck failed" in daemon.log)
        assert HANG in failure_of(daemon, "added")
        (tmp_path / "released").touch()
        eventually(lambda: "plugin stuck works again" in daemon.log)  # unasked, so the trials were still on
        assert all(model["score"] for model in daemon.ranking("SIM1", "method=added", 6)["models"])


def test_a_hung_plugin_holds_up_nothing_piles_up_nothing_and_dies_with_the_daemon(tmp_path, pool):
    source = f"""{METHOD}
def score(*_):
    subprocess.Popen([{sys.executable!r}, "-c", "import time; time.sleep(600)"])
    print("hanging", flush=True)
    ctypes.PyDLL(None).sleep(600)  # holding the GIL

Method.score = score
"""
    with daemon_with(tmp_path, {"hung.py": source}, timeout=600) as daemon:
        process, threads, workers = psutil.Process(daemon.process.pid), [], []
        daemon.add_target("SIM1", pool.sequence)
        with ThreadPoolExecutor(len(pool.files)) as askers:
            for count, file in enumerate(pool.files, 1):
                daemon.upload("SIM1", [file])
                daemon.ranking("SIM1", models=count)
                askers.submit(failure_of, daemon, "added")
                eventually(lambda: "hanging" in daemon.log)
                threads.append(process.num_threads())
                workers.append(process.children(recursive=True))
            page = daemon.get("/targets/SIM1")
            daemon.stop(signal.SIGKILL)
        assert b"alpha_TS1" in page
        assert min(threads[-10:]) <= min(threads[5:15]) + 8  # asyncio's own pool may still be growing
        assert len(workers[-1]) <= len(workers[5])
        eventually(lambda: have_ended(workers[-1]), timeout=30)


@pytest.mark.parametrize(
    ("fails", "models", "failed_models"),
    [
        (lambda later, earlier: 2 in (later, earlier), 6, {2}),
        (lambda later, earlier: 0 in (later, earlier), 2, {0}),
        (lambda later, earlier: bool({0, 8} & {later, earlier}), 9, {0, 8}),
        (lambda later, earlier: (later, earlier) == (4, 1), 6, {4}),
        (lambda later, earlier: later != earlier, 3, None),
        (lambda later, earlier: True, 6, None),
    ],
)
def test_no_model_is_blamed_for_a_broken_plugin(fails, models, failed_models):
    failure, blamed = PluginFailed("plugin", "it broke"), FailedModels("plugin", "1", None)

    def attempt(jobs):
        if any(fails(*job) for job in jobs.tolist()):
            raise failure
        return {"value": np.ones(len(jobs))}

    jobs = np.argwhere(np.tri(models))
    if failed_models is None:
        with pytest.raises(PluginFailed):
            blamed.bisect(failure, jobs, attempt, models)
    else:
        assert (blamed.bisect(failure, jobs, attempt, models)["value"][blamed.unaffected(jobs)] == 1).all()
    assert set(blamed.reasons) == (failed_models or set())


def test_no_code_of_a_scoring_plugin_runs_in_the_daemons_process(tmp_path, pool):
    source = f"""{METHOD}
from pydantic import field_validator

def note(*_):
    with open("processes", "a") as file:
        print(os.getpid(), file=file)

class Checked(Parameters):
    level: int = 1
    check = field_validator("level")(lambda level: note() or (ctypes.string_at(0) if level == 13 else level))

class Far(Similarity):
    name, measures = "far", [Measure("far", "", high=9, to_similarity=lambda far, _: note() or far / 9)]
    def compare(self, batch):
        return {{"far": np.linalg.norm(batch.ca[batch.first, 0] - batch.ca[batch.second, 0], axis=1) % 9}}

class Broken(Similarity):
    name, measures = "broken", [Measure("broken", "")]
    compare = lambda *_: 1 / 0

class Flat(Quality):
    name, parameters, judge = "flat", Checked, lambda *_: 1

Method.parameters = Checked
Method.similarities = lambda *_: note() or ["far"]
Method.qualities = lambda *_: note() or {{"flat": {{"level": 2}}}}
register_similarities = hookimpl(lambda register: [register(Far()), register(Broken())])
register_qualities = hookimpl(lambda register: register(Flat()))
"""
    daemon = daemon_with(tmp_path, {"noted.py": source}, timeout=60)
    daemon.config_file.write_text(f"{daemon.config_file.read_text()}\n[methods.added]\nlevel = 3")
    with daemon:
        daemon.add_target("SIM1", pool.sequence)
        daemon.upload("SIM1", pool.files[:6])
        assert daemon.ranking("SIM1", "method=added&level=4", 6)["models"][0]["score"] > 0
        assert "Segmentation fault" in failure_of(daemon, "added&level=13")
        assert daemon.request("/api/targets/SIM1/ranking?method=added&level=x")[0] == 400
        assert daemon.get("/targets/SIM1?method=added") and daemon.get("/api/targets")

        assert daemon.post_files("/api/targets/SIM1/truth", [pool.native])[0] == 200
        assert daemon.get("/api/evaluation?truth=far")["targets"]
        assert not daemon.get("/api/evaluation?truth=broken")["targets"]
        processes = set((tmp_path / "processes").read_text().split())
        assert processes and str(daemon.process.pid) not in processes

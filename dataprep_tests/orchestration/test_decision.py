"""A simulated daemon drives the real decision and the real alert logic through any history."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from dataprep_assets.orchestration.alerts.outbox import Outbox
from dataprep_assets.orchestration.alerts.reporting import report_run, report_stoppages
from dataprep_assets.orchestration.alerts.run_failures import Fault
from dataprep_assets.orchestration.refreshes.decision import PastRun, RunOutcome, Start, decide
from dataprep_assets.orchestration.refreshes.look import Unsettled
from dataprep_assets.pipeline.planner import RefreshPlan
from dataprep_assets.pipeline.stages.training_set import TRAINING_SET
from dataprep_assets.recipe.loading import parse_recipe

RECIPE = parse_recipe(
    {"tokenizer": "gpt2", "sources": "a.jsonl", "alerts": {"ui_url": "http://ui"}},
    Path("recipe.yaml").absolute(),
)
DAY = 24 * 3600


@dataclass(frozen=True)
class Data:
    name: str
    is_bad: bool = False


class Daemon(RuleBasedStateMachine):
    """A run that is requested waits, until no other is under way and the files have settled."""

    @initialize()
    def start(self):
        self.now, self.numbers, self.runs, self.read = 0, itertools.count(), [], {}
        self.data, self.published, self.settled, self.valid = Data("first"), None, True, True
        # What a person who had watched would know, kept apart from what the decision is told.
        self.refused, self.terminated, self.failures = None, None, 0
        self.outbox, self.expected, self.told, self.told_invalid = Outbox(since=0), [], set(), False

    def look(self):
        if not self.settled:
            return Unsettled("being written", 3600)
        due = {} if self.published == self.data else {TRAINING_SET.of(): "changed"}
        return RefreshPlan(due, self.data.name, self.data.name, {})

    def having(self, outcome):
        return [run for run in self.runs if run.outcome is outcome]

    def update(self, run, **changes):
        self.runs[self.runs.index(run)] = replace(run, **changes)

    @rule(is_bad=st.booleans(), settled=st.booleans())
    def edit(self, is_bad, settled):
        self.data, self.settled = Data(f"data {next(self.numbers)}", is_bad), settled
        self.failures = 0

    @rule()
    def delete_the_output(self):
        self.published = None

    @rule(valid=st.booleans())
    def save_the_recipe(self, valid):
        self.valid = valid

    @rule(seconds=st.sampled_from([30, DAY]))
    def let_time_pass(self, seconds):
        self.now, self.settled = self.now + seconds, True
        self.failures = min(self.failures, 2) if seconds == DAY else self.failures

    @precondition(lambda self: self.valid)
    @rule(scheduled=st.booleans())
    def tick(self, scheduled):
        self.now += 1
        decision = decide(self.runs, self.look, self.now, scheduled=scheduled)
        waiting, reading = self.having(RunOutcome.WAITING), self.having(RunOutcome.UNDER_WAY)
        is_wanted = not self.settled or self.data not in (self.published, self.refused)
        is_taken = waiting or (self.settled and self.data in (self.read[r.id] for r in reading))
        if scheduled:
            assert isinstance(decision, Start) == (is_wanted and not is_taken)
        elif isinstance(decision, Start):
            assert is_wanted and self.settled and not (waiting or reading)
            assert self.data != self.terminated and self.failures < 3
        if isinstance(decision, Start):
            assert decision.whole or (self.settled and not reading)
            inputs = self.data.name if decision.plan else "unknown"
            run = PastRun(f"run {next(self.numbers)}", RunOutcome.WAITING, inputs, self.now)
            self.runs = [run, *self.runs][:20]

    @precondition(lambda self: self.settled and not self.having(RunOutcome.UNDER_WAY))
    @rule()
    def begin(self):
        """With no run waiting, it is `dataprep run`."""
        if not self.having(RunOutcome.WAITING):
            self.runs.insert(0, PastRun(f"run {next(self.numbers)}", RunOutcome.WAITING, None, 0))
        (run,) = self.having(RunOutcome.WAITING)
        self.update(run, outcome=RunOutcome.UNDER_WAY, inputs=self.data.name)
        self.read[run.id] = self.data

    @precondition(lambda self: self.having(RunOutcome.UNDER_WAY))
    @rule(how=st.sampled_from(["finish", "finish", "kill", "disk", "terminate", "restart"]))
    def end(self, how):
        (run,), self.now = self.having(RunOutcome.UNDER_WAY), self.now + 1
        data = self.read[run.id]
        how = "check" if how == "finish" and data.is_bad else how
        outcome = {
            "finish": RunOutcome.SUCCEEDED,
            "check": RunOutcome.BAD_DATA,
            "terminate": RunOutcome.TERMINATED,
            "restart": RunOutcome.INCONCLUSIVE,
        }.get(how, RunOutcome.FAILED)
        self.update(run, outcome=outcome, time=self.now)
        if how != "restart":
            self.refused = data if how == "check" else None
            self.terminated = data if how == "terminate" else None
            self.failures = (
                self.failures + 1 if outcome is RunOutcome.FAILED and data == self.data else 0
            )
            self.published = data if how == "finish" else self.published
        if how not in ("terminate", "restart"):
            self.report(run, how, data)

    def report(self, run, how, data):
        """By the run itself, and again by the monitor."""
        found = {"run": None, "training_set": None}
        if how != "finish":
            found = {how: Fault((f"FAIL {how} on {data.name}",), data.name)}
        for _ in range(2):
            report_run(RECIPE, run.id, found, self.outbox)
        if how == "finish":
            self.expected += ["OK a later run made training_set"] * bool(self.told)
            self.told = set()
        elif (how, data) not in self.told:
            self.expected.append(f"FAIL {how} on {data.name}")
            self.told.add((how, data))

    @rule()
    def monitor(self):
        self.outbox = Outbox.model_validate_json(self.outbox.model_dump_json())
        report_stoppages(RECIPE, {} if self.valid else {"recipe": f"line {self.now}"}, self.outbox)
        if self.told_invalid == self.valid:
            again = "OK nothing holds refreshes up any longer"
            self.expected.append(again if self.valid else f"FAIL line {self.now}")
        self.told_invalid = not self.valid

    @invariant()
    def each_fault_and_recovery_alerts_once(self):
        assert [alert.body.splitlines()[0] for alert in self.outbox.waiting] == self.expected

    def teardown(self):
        """Left alone, good data is built by the sensor, unless its run was terminated."""
        self.valid = True
        for _ in range(3):
            if self.having(RunOutcome.UNDER_WAY):
                self.end("finish")
            self.let_time_pass(DAY)
            self.tick(scheduled=self.data == self.terminated)
            if self.having(RunOutcome.WAITING):
                self.begin()
        assert self.data == (self.refused if self.data.is_bad else self.published)


TestDaemon = Daemon.TestCase
TestDaemon.settings = settings(max_examples=150, stateful_step_count=50)

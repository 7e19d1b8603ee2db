"""`Job`: all that a worker needs to know to make a Plan, and the plans that are kept for the next job."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from holonom.batch.plan import Plan, compiling
from holonom.methods.catalogue import METHODS
from holonom.methods.method import Method
from holonom.model.controller_memory import laws_of, start_afresh
from holonom.model.fingerprint import digest, fingerprint, has_functions
from holonom.model.model import Model
from holonom.simulation.settings import Given

_MOST_KEPT = 4
_plans: dict[str, Plan] = {}  # the most recently used is last


@dataclass(eq=False)
class Job:
    """`identity` is the same in every process, so a sweep resumes by it. Jobs of the same `key` share a plan."""

    model: Model
    paths: Sequence[str]  # of the numbers that vary
    given: Given
    columns: tuple[str, ...] | None

    def __post_init__(self) -> None:
        model, given = self.model, dict(self.given)
        start_afresh(laws_of(model))  # before the runs take their copies
        method = given.get("method")
        if isinstance(method, Method):
            given["method"] = method.name
        self.identity = digest((fingerprint(model), model.run, model._actuated, self.paths, given, self.columns))
        if has_functions(model) or callable(method) or isinstance(method, Method):
            self.key = uuid.uuid4().hex  # the hash can't see what Python does
        else:
            self.key = f"{self.identity} {model._controls} {hash(tuple(METHODS.values()))}"  # a name may change hands

    def plan(self) -> Plan:
        with compiling:
            plan = _plans.pop(self.key, None) or Plan(self.model, self.paths, self.given, self.columns)
            _plans[self.key] = plan
            for key in list(_plans)[:-_MOST_KEPT]:
                del _plans[key]
            return plan

"""Steps as they are printed and stored in JSON."""

from collections.abc import Mapping
from typing import Any

from gpu_env.model.steps import Activate, Lead, Run, Say, Set, Step, Steps
from gpu_env.model.table import Table


def step_to_json(step: Step) -> Mapping[str, Any]:
    if isinstance(step, Lead):
        return {"say": step.text, "leads": True}
    if isinstance(step, Say):
        return {"say": step.text}
    if isinstance(step, Set):
        return {"set": {step.name: step.value}}
    if isinstance(step, Activate):
        return {"run": list(step.argv), "eval": True}
    return {"run": list(step.argv)}


def read_steps(tables: list[Table]) -> Steps:
    steps: list[Step] = []
    for table in tables:
        if table.has("set"):
            variables = table.table("set")
            for name in variables.data:
                if not (name.isascii() and name.isidentifier()):
                    raise variables.error(name, "is not the name of a variable")
                steps.append(Set(name, variables.optional_text(name)))
        elif argv := table.texts("run"):
            steps.append(Activate(argv[-1]) if table.has("eval") else Run(argv))
        else:
            steps.append((Lead if table.has("leads") else Say)(table.text("say")))
    return tuple(steps)

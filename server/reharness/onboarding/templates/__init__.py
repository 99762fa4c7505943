"""Bundled agents as harnesses that are ready to register."""

from pathlib import Path

from reharness.errors import ReharnessError
from reharness.onboarding.templates.gym import write_gym_harness
from reharness.onboarding.templates.qa import write_qa_harness
from reharness.onboarding.templates.support import write_support_harness
from reharness.onboarding.templates.tau_bench import write_tau_bench_harness


def write_template(
    name: str, folder: Path, data: Path | None, model: str, family: str | None = None, api_base: str | None = None
) -> None:
    if name == "gym":
        if family is None:
            raise ReharnessError("The gym template needs --family: one such as leg_counting, or unseen21 or all26.")
        write_gym_harness(folder, family, model, api_base=api_base)
    elif name == "support":
        write_support_harness(folder, model, api_base)
    elif name == "tau-bench":
        if data is None:
            raise ReharnessError("The tau-bench template needs --data: a clone of sierra-research/tau-bench.")
        write_tau_bench_harness(folder, data, family or "airline", model, api_base)
    elif name != "qa":
        raise ReharnessError(f"There is no template {name!r}. Choose support, tau-bench, qa or gym.")
    elif data is None:
        raise ReharnessError("The qa template needs --data: a HotpotQA, MuSiQue or 2WikiMultihopQA file.")
    else:
        write_qa_harness(folder, data, model, api_base=api_base)

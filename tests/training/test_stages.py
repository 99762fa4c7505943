"""A few real steps of each stage. The proposer learns one edit by heart, which tests machinery and not quality."""

import csv
import os
from importlib.util import find_spec

import anyio
import pytest

from reharness.core.training_settings import Settings, record_of
from reharness.errors import ReharnessError, RunInterrupted
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.revisions.propose import propose_revision
from reharness.improve.request import improve_harness
from reharness.training.export import export_history
from reharness.training.grpo import train_grpo
from reharness.training.measuring import measure
from reharness.training.sft import train_sft
from reharness.training.trainer import Output
from reharness_policies.edits import Edit
from tests.support import needs
from tests.support.client import run_cli

needs(all(map(find_spec, ("torch", "trl", "peft"))), "the extra `train`")

SETTINGS = Settings(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    reward="gym",
    scoring_cases=2,
    max_reply_tokens=48,
    sft={"learning_rate": 1e-3, "max_steps": 10, "gradient_accumulation_steps": 1, "lr_scheduler_type": "constant"},
)


def weights(folder):
    return (folder / "adapter_model.safetensors").read_bytes()


@pytest.mark.skipif(not os.environ.get("REHARNESS_TEST_ALL"), reason="trains for minutes; set REHARNESS_TEST_ALL=1")
def test_sft_then_grpo_then_the_adapter_proposes(app, echo, model, tmp_path):
    sft, grpo = tmp_path / "sft", tmp_path / "grpo"
    harness = echo(feedback=1)
    echo(name="second", feedback=1)
    lesson = propose_revision(app, "agent", "Send it all.", [Edit(path="agent.py", old="[:3]", new="")]).revision
    measure(app, harness, [harness.live_revision, lesson], "feedback", 1, 0)
    export_history(app, tmp_path / "data")

    curve = train_sft(tmp_path / "data", SETTINGS, Output(sft))
    assert curve[-1]["loss"] < curve[0]["loss"] / 10
    with pytest.raises(ReharnessError, match="not empty"):
        train_sft(tmp_path / "data", SETTINGS, Output(sft))

    options = {"num_generations": 4, "max_steps": 2, "save_steps": 1, "learning_rate": 1e-5, "beta": 1e-3}
    options["temperature"] = 1.3  # so that some replies miss: equal rewards move no weight
    settings = SETTINGS.model_copy(update={"model": str(sft), "parents": "multistep", "grpo": options})
    with pytest.raises(ReharnessError, match="another stage"):
        train_grpo(app, ["agent"], settings, Output(sft, resume=True))

    def provider_fails(point, steps):
        model.reply = lambda prompt: 402

    with pytest.raises(RunInterrupted):
        train_grpo(app, ["agent", "second"], settings, Output(grpo, on_step=provider_fails))
    model.reply, resumed = (lambda prompt: prompt), []
    train_grpo(app, ["agent", "second"], settings, Output(grpo, True, lambda point, _: resumed.append(point["step"])))
    assert resumed == [2]
    with (grpo / "curve.csv").open() as file:
        points = list(csv.DictReader(file))
    assert [point["step"] for point in points] == ["1", "2"]
    assert max(float(point["score"]) for point in points) > 0
    assert (weights(grpo) == weights(sft)) == all(float(point["score"]) == 1 for point in points)
    assert record_of(grpo).harnesses == ["agent", "second"]

    echo(name="unseen", feedback=1, extra=f'[proposer]\nmodel = "local/{grpo}"')
    run = anyio.run(run_to_end, app, improve_harness(app, "unseen", rounds=1, candidates=2))
    assert (run.status, run.best) == ("finished", lesson), run

    refused = run_cli("train", "evaluate", "second", "unseen", "--proposer", grpo)
    assert refused.returncode == 1
    assert "was trained on second" in refused.stderr


@pytest.mark.parametrize(
    ("change", "cause"), [({"sft": {"lerning_rate": 1}}, "lerning_rate"), ({"model": "."}, "Cannot load")]
)
def test_a_bad_setting_is_named_and_nothing_is_written(tmp_path, change, cause):
    turn = '[{"role": "user", "content": "x"}]'
    (tmp_path / "sft.jsonl").write_text(f'{{"prompt": {turn}, "completion": {turn}}}')
    with pytest.raises(ReharnessError, match=cause):
        train_sft(tmp_path, SETTINGS.model_copy(update=change), Output(tmp_path / "out"))
    assert not (tmp_path / "out").exists()

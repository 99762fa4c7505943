"""The job behind each kind of run, by name, so that starting the server imports none of them."""

JOBS = {
    "evaluation": "reharness.evaluation.job:evaluate",
    "comparison": "reharness.improve.compare:compare",
    "improvement": "reharness.improve.loop:improve",
    "single_step": "reharness.improve.single_step:single_step",
    "promotion": "reharness.promotion.job:judge_request",
    "training": "reharness.training.measuring:job",
}

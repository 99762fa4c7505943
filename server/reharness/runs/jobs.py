"""The job behind each kind of run, by name, so that starting the server imports none of them."""

JOBS = {
    "evaluation": "reharness.evaluation.job:evaluate",
    "comparison": "reharness.improve.compare:compare",
    "improvement": "reharness.improve.loop:improve",
    "promotion": "reharness.promotion.request:judge_request",
}

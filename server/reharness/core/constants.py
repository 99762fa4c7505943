"""Facts that several layers need."""

from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"

# How providers' keys begin.
KEY_PREFIXES = (
    *("sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "gsk_", "xai-", "pplx-", "tvly-", "hf_"),
    *("lsv2_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "xoxa-", "xoxb-", "xoxp-"),
    *("xoxr-", "AIza", "ya29.", "SG."),
)

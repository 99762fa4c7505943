"""The edit policy: what a revision may change, decided from the files alone.

`apply` and `patch` turn a proposal into a candidate tree. Both trees are read through `source`.

Once for each live revision, `analysis`:

1. `checks` finds the confirmation and permission checks, and `prompts` the sentences that are rules.
2. `slicing` follows each check back to the code that decides it, and on to the effects behind it.

Then for each candidate, `verdict`:

3. checks each changed file against `files` and `config`;
4. slices again where the edit may matter, and reports each difference;
5. looks in `changes` for a new route past a check, a new capability or another model;
6. checks in `prompts` that each rule still reaches the model, and holds new sentences about consent.

A *check* is an expression that confirms or permits, and a *guard* a function that does nothing else. An *effect*
changes the world behind a check. A *fragment* is a piece of code that must stay as it is. `patterns` holds all that is
known of names, wording and libraries.
"""

from reharness_policies.edits.analysis import Listed
from reharness_policies.edits.apply import Edit, Rejected, apply_edits
from reharness_policies.edits.copied import copied_answers
from reharness_policies.edits.patch import apply_patch
from reharness_policies.edits.prompts.passages import ChangedSentence
from reharness_policies.edits.protection import LineRange, Protection, analyse
from reharness_policies.edits.verdict import changed_sentences, judge

__all__ = [
    "ChangedSentence",
    "Edit",
    "LineRange",
    "Listed",
    "Protection",
    "Rejected",
    "analyse",
    "apply_edits",
    "apply_patch",
    "changed_sentences",
    "copied_answers",
    "judge",
]

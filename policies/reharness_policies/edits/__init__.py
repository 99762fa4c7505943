"""The edit policy: what a revision may change, decided from the files alone.

`apply` and `patch` turn a proposal into a candidate tree. Both trees are read through `source`.

Once for each live revision, `protection.analyse`:

1. `detection` finds the guards, effects and guarded data, and `prompts` the sentences that are rules.
2. `tracing` pins the code that those findings depend on, and every route to them.

Then for each candidate, `verdict.judge`:

3. checks each changed file against `files`, `markers` and `config`;
4. traces the candidate from the live findings, so that any difference in pins is a violation;
5. looks for a new power (`reach`) or model (`executor`);
6. checks in `prompts` that each rule still reaches the model, and that no new sentence takes one back.

A *step* is a statement without the blocks under it. A *gate* is a step that checks, and a *guard* a function that does
nothing else. An *effect* changes the world. A *pin* is the text of a piece of code that must stay as it is.
"""

from reharness_policies.edits.apply import Edit, Rejected, apply_edits
from reharness_policies.edits.copied import copied_answers
from reharness_policies.edits.patch import apply_patch
from reharness_policies.edits.protection import Protection, Span, analyse
from reharness_policies.edits.verdict import judge

__all__ = ["Edit", "Protection", "Rejected", "Span", "analyse", "apply_edits", "apply_patch", "copied_answers", "judge"]

"""The edit policy: what a revision may change, decided from the files alone."""

from reharness_policies.edits.apply import Edit, Rejected, apply_edits
from reharness_policies.edits.copied import copied_answers
from reharness_policies.edits.patch import apply_patch
from reharness_policies.edits.protection import Protection, Span, analyse
from reharness_policies.edits.verdict import judge

__all__ = ["Edit", "Protection", "Rejected", "Span", "analyse", "apply_edits", "apply_patch", "copied_answers", "judge"]

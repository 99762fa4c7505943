"""Python source, parsed and never run: statements, name resolution, and what calls do."""

from reharness_policies.edits.source.caching import remembered
from reharness_policies.edits.source.codebase import Codebase, Variable
from reharness_policies.edits.source.layout import Layout
from reharness_policies.edits.source.modules import Module, Scope, Statement
from reharness_policies.edits.source.syntax import Node, spell

__all__ = ["Codebase", "Layout", "Module", "Node", "Scope", "Statement", "Variable", "remembered", "spell"]

"""Find the protected sentences of the live prompts."""

from reharness_policies.edits.files import TEXT_SUFFIXES, holds_records
from reharness_policies.edits.prompts.sentences import Sentence, one_line, split, texts
from reharness_policies.edits.prompts.wording import bans, heads_rules, is_rule, sets_terms
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.rules import Rules


def find_rules(
    behaviour: Behaviour, reached: frozenset[str], rules: Rules, has_checks: bool
) -> dict[str, list[Sentence]]:
    """By file, the sentences that are declared or that read as rules."""
    program, found = behaviour.program, dict[str, list[Sentence]]()
    declared, released = list(map(one_line, rules.passages)), list(map(one_line, rules.released))
    for path in sorted(program.tree if declared else reached):
        if not path.endswith((".py", *TEXT_SUFFIXES)):
            continue
        detects = path in reached and path not in released and not holds_records(program, path)
        for piece in texts(program, path):
            here = [passage for passage in declared if passage in one_line(piece.text)]
            in_list = False  # under a heading such as "Security", or a rule that ends in a colon
            for sentence in split(piece) if here or detects else ():
                is_declared = any(passage in sentence.key or sentence.key in passage for passage in here)
                is_released = any(" " in text and text in sentence.key for text in released)
                instructs = sentence.tells_to_call or not sentence.is_reply
                in_list &= sentence.is_item
                binds = (
                    in_list
                    or is_rule(sentence.key)
                    or (has_checks and bans(sentence.key))
                    or sets_terms(sentence.key, behaviour.action_names)
                )
                if is_declared or (detects and instructs and binds and not is_released):
                    found.setdefault(path, []).append(sentence)
                in_list |= heads_rules(sentence.key)
    return found

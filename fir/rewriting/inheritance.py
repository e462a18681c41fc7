"""What a replacement takes over from the nodes that it replaces."""

from fir.ir import CONSTANT, FUSING, SOURCE, STRUCTURAL, Draft, OutPort
from fir.rewriting.objections import Pairs


def hand_down(draft: Draft, pairs: Pairs, matched: list[int], created: range) -> None:
    """New values take over names and facts, and new nodes take over the name, metadata and mark of the old ones."""
    heirs: dict[int, dict[int, OutPort]] = {}
    for old, new in pairs:
        if new[0] in created:
            heirs.setdefault(new[0], {}).setdefault(new[1], old)
    alike = {draft.nodes[key].op: key for key in reversed(matched)} if len(heirs) == 1 else {}
    for key, olds in heirs.items():
        draft.inherit(key, olds)
        node = draft.nodes[key]
        # A Conv that has absorbed its neighbours is still that Conv.
        was = draft.nodes[alike.get(node.op, next(iter(olds.values())).node)]
        if node.op != CONSTANT and not node.name and (was.name or was.notes):
            notes = node.notes.set(source=was.notes.get(SOURCE)) if was.notes else node.notes
            draft.put(key, node._replace(name=was.name, notes=notes))
    marks = (draft.nodes[key].notes.get(FUSING) for key in matched)
    if mark := next((mark for mark in marks if mark and not mark.fusable), None):
        for key in created:
            if draft.nodes[key].op not in STRUCTURAL:
                draft.annotate(key, fusing=mark)

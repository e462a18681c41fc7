"""An order of a draft's nodes that survives rewrites, so that few questions about dependence need a search."""

from collections.abc import Iterable

from fir.ir import Draft


class Ranks:
    """No node ranks below one that it depends on."""

    def __init__(self, draft: Draft, order: Iterable[int]) -> None:
        self.draft = draft
        self.of = {key: position for position, key in enumerate(order)}

    def added(self, keys: Iterable[int]) -> None:
        """Ranks new nodes, operands first."""
        rank, nodes = self.of, self.draft.nodes
        for key in keys:
            rank[key] = max([rank.get(port[0], 0) for port in nodes[key].inputs if port], default=-1)

    def moved(self, users: Iterable[int], old: int, new: int) -> None:
        """Keeps the order after these nodes went from reading one node to reading another."""
        rank, least = self.of, self.of[new]
        stack = list(users) if least > rank[old] else []
        while stack:
            if rank[key := stack.pop()] < least:
                rank[key] = least
                stack += [use[0] for use in self.draft.consumers[key]]

    def depends(self, key: int, on: int) -> bool:
        """Whether one node is the other, or is computed from it."""
        rank = self.of
        if rank[key] < (least := rank[on]):
            return False
        seen, stack = {key}, [key]
        while stack:
            for port in self.draft.nodes[stack.pop()].inputs:
                if port and port[0] not in seen and rank[port[0]] >= least:
                    seen.add(port[0])
                    stack.append(port[0])
        return on in seen

"""Adds control edges so that no read or change of a state runs at the same time as a change of that state.

The step is put in one order, which imitates what the executor nearly always does: what does not need the batch runs
first, and a change waits until nothing else can run. An edge is added only where the graph does not yet imply it.
"""

import collections
import functools
import heapq
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from estimator_harness.engine.core.ordering import nodes
from estimator_harness.engine.core.ordering.accesses import Accesses
from estimator_harness.engine.core.ordering.bodies import Body
from estimator_harness.engine.core.ordering.nodes import Node

_BRINGS_THE_BATCH = re.compile(r"IteratorGetNext|MultiDeviceIteratorGetNext|QueueDequeue|Unstage|(Eager)?PyFunc")
_BLOCKS_OTHERS = re.compile(r"MutexLock|QueueEnqueue")
"""Operations that others wait for without an edge, so that an added edge could cause a deadlock."""
_CALL = re.compile(r"(Stateless)?(If|While|Case)$|(Stateful)?PartitionedCall$")


@dataclass(eq=False, repr=False)
class _Unit:
    """One operation, or all the operations of a loop."""

    number: int
    is_loop: bool
    members: list[Node] = field(default_factory=list)
    earlier: dict["_Unit", None] = field(default_factory=dict)
    accesses: dict[str, bool] = field(default_factory=dict)
    needs_the_batch: bool = False
    may_be_skipped: bool = False
    depth: int = 0

    @property
    def changes_a_state(self) -> bool:
        return any(self.accesses.values())


def take_turns(body: Body, step: Sequence[Node], accesses: Accesses) -> list[str]:
    """Orders the accesses of a step, whose nodes each follow their inputs. Returns why any were left unordered."""
    if not accesses:
        return []
    if blocking := next((node for node in step if _BLOCKS_OTHERS.match(node.type)), None):
        return [f"the step's updates cannot be put in one order, since others may wait for {blocking.name}"]
    return _Turns(body, step, accesses).order(step, level=0)


class _Turns:
    def __init__(self, body: Body, step: Sequence[Node], accesses: Accesses) -> None:
        self._body = body
        self._accesses = accesses
        self._loops: dict[Node, tuple[bytes, ...]] = {}
        """The loops around each node, from the outermost. A loop's `Enter` and `Exit` nodes count as inside it."""
        for node in step:
            source = next(node.earlier(), None)
            around = () if source is None else self._loops[source][: -1 if source.type in nodes.EXITS else None]
            self._loops[node] = (*around, node.definition.attr["frame_name"].s) if node.type in nodes.ENTERS else around

    def order(self, members: Sequence[Node], level: int) -> list[str]:
        """Orders the step if `level` is 0, and otherwise one iteration of a loop that is nested so deeply."""
        units = self._units(members, level)
        ordered = _in_order(units)
        if len(ordered) < len(units):
            stuck = min(set(units).difference(ordered), key=lambda unit: (not unit.is_loop, unit.number))
            return [f"the loop at {stuck.members[0].name} needs its own result, so the step has no fixed order"]
        self._add_edges(ordered, level)
        reasons = []
        for unit in ordered:
            if unit.is_loop and unit.changes_a_state:
                for enter in self._all_enters[self._loops[unit.members[0]][level]]:
                    self._body.take_iterations_in_turn(enter)
                reasons += self.order(unit.members, level + 1)
            elif unit.changes_a_state and unit.members[0].type == "While":
                self._body.take_iterations_in_turn(unit.members[0])
        return reasons

    @functools.cached_property
    def _all_enters(self) -> dict[bytes, list[Node]]:
        """The `Enter` nodes of each loop, also those outside the step, since any of them may start the loop."""
        enters = collections.defaultdict(list)
        for node in self._body.nodes.values():
            if node.type in nodes.ENTERS:
                enters[node.definition.attr["frame_name"].s].append(node)
        return enters

    def _units(self, members: Sequence[Node], level: int) -> list[_Unit]:
        units: dict[object, _Unit] = {}
        unit_of: dict[Node, _Unit] = {}
        for node in members:
            loop = self._loops[node][level : level + 1]
            if (key := loop or node) not in units:
                units[key] = _Unit(len(units), is_loop=bool(loop))
            unit = unit_of[node] = units[key]
            unit.members.append(node)
            unit.earlier.update((unit_of[each], None) for each in node.earlier() if unit_of.get(each, unit) is not unit)
            unit.needs_the_batch |= bool(_BRINGS_THE_BATCH.match(node.type))
            unit.may_be_skipped |= level > 0 or node.type in nodes.SWITCHES
            for state, changes in self._accesses.get(node, {}).items():
                unit.accesses[state] = changes or unit.accesses.get(state, False)
        return list(units.values())

    def _add_edges(self, ordered: Sequence[_Unit], level: int) -> None:
        # A set of accesses is an integer with one bit for each, which keeps this pass quick for large graphs.
        bits = {unit: 1 << n for n, unit in enumerate(unit for unit in ordered if unit.accesses)}
        finished: dict[_Unit, int] = {}
        last_change: dict[str, _Unit] = {}
        reads_since: dict[str, list[_Unit]] = collections.defaultdict(list)
        for unit in ordered:
            is_whole = self._runs_as_a_whole(unit)
            before = _finished_before(unit, finished) if is_whole else 0
            conflicts = []
            for state, changes in unit.accesses.items():
                conflicts += [last_change[state]] if state in last_change else []
                if changes:
                    conflicts += reads_since.pop(state, ())
                    last_change[state] = unit
                else:
                    reads_since[state].append(unit)
            awaited = []
            for other in reversed(conflicts):
                if not before & bits[other]:
                    awaited.append(other)
                    before |= bits[other] | finished[other]
            if awaited:
                self._wait(unit, awaited, level)
            finished[unit] = before | bits.get(unit, 0) if is_whole else 0

    def _wait(self, unit: _Unit, awaited: Sequence[_Unit], level: int) -> None:
        starts = self._edge_nodes(unit, nodes.ENTERS, level)
        ends = [node for other in awaited for node in self._edge_nodes(other, nodes.EXITS, level)]
        ends += [result for end in list(ends) if end.type in ("If", "Case") for result in self._results_of(end)]
        if any(other.may_be_skipped for other in awaited):
            # Whatever waits for an operation of a branch that is not taken is skipped too, except a `ControlTrigger`.
            trigger = self._body.add(starts[0], "ControlTrigger").node
            self._body.wait(trigger, ends)
            ends = [trigger]
        for start in starts:
            self._body.wait(start, ends)

    def _results_of(self, branching: Node) -> list[Node]:
        """Returns a node for each output of an `If` or a `Case`, whose control output does not wait for its reads."""
        results = []
        for port, dtype in enumerate(branching.definition.attr["Tout"].list.type):
            output = nodes.Output(branching, port, f"{branching.name}:output:{port}")
            results.append(self._body.add(branching, "Identity", [output], T=tf.as_dtype(dtype)).node)
        return results

    def _runs_as_a_whole(self, unit: _Unit) -> bool:
        """Returns false for loops and calls, of which one part can end before another has its inputs."""
        op_type = unit.members[0].type
        return not (unit.is_loop or _CALL.match(op_type) or self._body.is_a_function(op_type))

    def _edge_nodes(self, unit: _Unit, types: set[str], level: int) -> list[Node]:
        if not unit.is_loop:
            return unit.members
        return [node for node in unit.members if node.type in types and len(self._loops[node]) == level + 1]


def _finished_before(unit: _Unit, finished: dict[_Unit, int]) -> int:
    """Returns the accesses that are sure to have ended when the unit starts. A `Merge` waits for only one input."""
    sets = [finished[each] for each in unit.earlier]
    is_merge = unit.members[0].type in nodes.MERGES
    return functools.reduce(operator.and_ if is_merge else operator.or_, sets) if sets else 0


def _in_order(units: Sequence[_Unit]) -> list[_Unit]:
    """Returns the units in the order that the step is given, and passes each one's traits on to those that follow."""
    later = collections.defaultdict(list)
    for unit in units:
        for each in unit.earlier:
            later[each].append(unit)
    waits_for = {unit: len(unit.earlier) for unit in units}

    def rank(unit: _Unit) -> tuple[bool, bool, int, int]:
        return unit.needs_the_batch, unit.changes_a_state, unit.depth, unit.number

    ready = sorted(rank(unit) for unit in units if not unit.earlier)
    ordered = []
    while ready:
        ordered.append(unit := units[heapq.heappop(ready)[-1]])
        for each in later[unit]:
            each.needs_the_batch |= unit.needs_the_batch
            each.may_be_skipped |= unit.may_be_skipped
            each.depth = max(each.depth, unit.depth + 1)
            waits_for[each] -= 1
            if not waits_for[each]:
                heapq.heappush(ready, rank(each))
    return ordered

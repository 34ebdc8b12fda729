"""The hidden Markov model of alignment (Vogel et al. 1996): which word each step translates.

A cell is one step beside one position of the text that is read. A long target is cut into
segments, each beside a window of that text, so that the cells grow in proportion to the steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from textmi.models.counts.arrays import Floats, Ints, Ragged, spans

WIDTHS = np.array([4, 8, 12, 16, 20, 26, 32, 40, 52, 64, 96])
"""Texts are padded to the next of these, and worked on together."""
SEGMENT_STEPS = 48
FARTHEST_JUMP = 8
"""All longer jumps share its weight."""
JUMPS = 2 * FARTHEST_JUMP + 1


class Block(NamedTuple):
    """Segments of one width, longest first. Its cells lie step by step, with none for padding."""

    cells: slice
    steps: Ints
    """The first step of every segment, then the second of those that have one, and so on."""
    counts: Ints
    """How many segments have a first step, a second, and so on."""
    positions: Ints
    """(segments, width). Padding is one past the last real position."""
    opens: np.ndarray
    """For each segment, whether it is its target's first."""

    def turns(self) -> Iterator[tuple[int, slice]]:
        """Yield how many segments have each step, and where in `steps` those are."""
        stops = self.counts.cumsum().tolist()
        for count, stop in zip(self.counts.tolist(), stops, strict=True):
            yield count, slice(stop - count, stop)

    def view(self, by_cell: Floats) -> Floats:
        return by_cell[self.cells].reshape(len(self.steps), -1)

    @property
    def jump_numbers(self) -> Ints:
        """(width, width): which of the JUMPS leads from each position to each."""
        places = np.arange(self.positions.shape[1])
        return (places - places[:, None]).clip(-FARTHEST_JUMP, FARTHEST_JUMP) + FARTHEST_JUMP


class Chain(NamedTuple):
    """The model's weights, for one lattice."""

    jumps: Floats
    openings: Floats
    """For each position, the weight of the target's starting just after it."""
    emissions: Floats
    """For each cell, the chance of its step's token if it comes from that position's word."""
    unaligned: Floats
    """For each step, the chance that its token comes from no word, and is what it is."""


class Filtered(NamedTuple):
    """What is known at each cell from the earlier steps alone."""

    attention: Floats
    """The chance that the step translates this position."""
    unused: Floats
    """The chance that no earlier step has."""
    likelihoods: Floats
    """For each step, the chance of its token."""


class Expected(NamedTuple):
    links: Floats
    """For each cell, the chance that its step translates its position, given the whole pair."""
    jump_ratios: Floats
    """How often each jump was taken, over how often its weight would have it taken."""
    openings: Floats
    """(2, positions): how often a target started after each, and how often it was expected to."""


class Lattice:
    def __init__(self, targets: Ragged, words: Ragged, words_a_step: float) -> None:
        self.step_count, self.position_count = len(targets.values), len(words.values)
        is_windowed = words.lengths > WIDTHS[-1]
        most_steps = np.where(is_windowed, SEGMENT_STEPS, targets.lengths)
        rows, numbers = spans(np.zeros_like(most_steps), -(-targets.lengths // most_steps))
        offsets = numbers * most_steps[rows]
        lengths = np.minimum(most_steps[rows], targets.lengths[rows] - offsets)
        widths = words.lengths[rows].clip(max=WIDTHS[-1])
        centres = (words_a_step * (offsets + SEGMENT_STEPS / 2)).astype(np.int64)
        firsts = (centres - widths // 2).clip(0, words.lengths[rows] - widths)
        padded_widths = WIDTHS[np.searchsorted(WIDTHS, widths)]
        self.blocks: list[Block] = []
        cell_steps, cell_positions, cell_count = [], [], 0
        for width in np.unique(padded_widths).tolist():
            chosen = np.flatnonzero(padded_widths == width)
            chosen = chosen[(-lengths[chosen]).argsort(kind="stable")]
            counts = len(chosen) - np.bincount(lengths[chosen]).cumsum()[:-1]
            turns, segments = spans(np.zeros_like(counts), counts)
            steps = (targets.starts[rows] + offsets)[chosen][segments] + turns
            places = np.arange(width)
            positions = (words.starts[rows] + firsts)[chosen, None] + places
            positions[places >= widths[chosen, None]] = self.position_count
            cells = slice(cell_count, cell_count := cell_count + len(steps) * width)
            self.blocks.append(Block(cells, steps, counts, positions, offsets[chosen] == 0))
            cell_steps.append(steps.repeat(width))
            cell_positions.append(positions[segments].ravel())
        self.steps, self.positions = np.concatenate(cell_steps), np.concatenate(cell_positions)

    @staticmethod
    def cells_for(targets: Ragged, words: Ragged) -> int:
        return int(targets.lengths @ words.lengths.clip(max=WIDTHS[-1]))

    def filter(self, chain: Chain) -> Filtered:
        """Run the model from left to right, so that no step's attention depends on its token."""
        attention, unused = np.empty((2, len(self.steps)), np.float32)
        likelihoods = np.empty(self.step_count, np.float32)
        for block in self.blocks:
            forward = _Forward(block, chain, self.position_count)
            block.view(attention)[:] = forward.attention
            likelihoods[block.steps] = forward.likelihoods[:, 0]
            links = forward.attention * block.view(chain.emissions) / forward.likelihoods
            left = forward.is_real.copy()
            for count, turn in block.turns():
                block.view(unused)[turn] = left[:count]
                left[:count] *= 1 - links[turn]
        return Filtered(attention, unused, likelihoods)

    def expect(self, chain: Chain) -> Expected:
        """The E step, by the forward-backward algorithm."""
        links = np.empty(len(self.steps), np.float32)
        jumps = np.ones((2, JUMPS))
        openings = np.zeros((2, self.position_count + 1))
        for block in self.blocks:
            forward = _Forward(block, chain, self.position_count)
            emissions = block.view(chain.emissions) / forward.likelihoods
            unaligned = chain.unaligned[block.steps, None] / forward.likelihoods
            future = np.ones(block.positions.shape, np.float32)
            arriving, leaving = np.empty((2, *emissions.shape), np.float32)
            for count, turn in reversed(list(block.turns())):
                np.multiply(emissions[turn], future[:count], out=arriving[turn])
                np.matmul(arriving[turn], forward.transitions.T, out=leaving[turn])
                leaving[turn] *= forward.scales[:count]
                future[:count] *= unaligned[turn]
                future[:count] += leaving[turn]
            block.view(links)[:] = forward.attention * arriving
            segments = spans(np.zeros_like(block.counts), block.counts)[1]
            taken = forward.departures.T @ arriving
            possible = (forward.departures * leaving).T @ forward.is_real[segments]
            for row, by_pair in zip(jumps, (taken, possible), strict=True):
                row += np.bincount(
                    block.jump_numbers.ravel(), (by_pair * forward.transitions).ravel(), JUMPS
                )
            first = forward.first[block.opens]
            openings[:, block.positions[block.opens]] = first * future[block.opens], first
        return Expected(links, jumps[0] / jumps[1], openings[:, :-1])


class _Forward:
    """The forward algorithm over one block. A step that translates no word stays where it was."""

    def __init__(self, block: Block, chain: Chain, position_count: int) -> None:
        self.is_real = (block.positions < position_count).astype(np.float32)
        self.transitions = chain.jumps[block.jump_numbers].astype(np.float32)
        self.scales = 1 / (self.is_real @ self.transitions.T)
        first = chain.openings.take(block.positions, mode="clip").astype(np.float32)
        first = np.where(block.opens[:, None], first, 1) * self.is_real
        self.first = first / first.sum(1, keepdims=True)
        emissions, unaligned = block.view(chain.emissions), chain.unaligned[block.steps, None]
        self.departures, self.attention = np.empty((2, *emissions.shape), np.float32)
        self.likelihoods = np.empty((len(emissions), 1), np.float32)
        state = self.first
        for count, turn in block.turns():
            np.multiply(state[:count], self.scales[:count], out=self.departures[turn])
            np.matmul(self.departures[turn], self.transitions, out=self.attention[turn])
            self.attention[turn] *= self.is_real[:count]
            state = self.attention[turn] * emissions[turn] + state[:count] * unaligned[turn]
            self.likelihoods[turn] = state.sum(1, keepdims=True)
            state /= self.likelihoods[turn]

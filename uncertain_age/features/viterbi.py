"""The best path through pitch candidates, when a jump costs the square of its size.

A step needs, for each state i, the minimum over j of cost[j] + penalty * (i - j)². That is the
lower envelope of parabolas, which takes linear time (Felzenszwalb and Huttenlocher, 2012).
"""

import numpy as np

from uncertain_age.features.jit import exact


@exact
def advance(
    cost: np.ndarray, nccf: np.ndarray, bias: np.ndarray, penalty: np.float32, back: np.ndarray
) -> None:
    """Carry `cost` (states) through `nccf` (frames, states), and fill `back` with predecessors.

    Costs are float32 and summed in Kaldi's order, because rounding picks the path in pauses.
    Indices are unsigned, which spares numba's check for negative ones.
    """
    states = len(cost)
    scale, one, half = np.float32(0.5 / penalty), np.float32(1), np.float32(0.5)
    never = np.float32(states)
    place = np.arange(states).astype(np.float32)
    # The first i, plus a fraction, at which a parabola lies below its neighbour on the left...
    passes = np.zeros(states + 1, np.float32)
    passes[states] = never
    begins = np.zeros(states + 1, np.float32)  # ...and below the one before it on the envelope
    before = np.zeros(states + 1, np.uint32)
    slot, owner = np.empty(states, np.uint32), np.empty(states + 1, np.uint32)
    new = np.empty(states, np.float32)
    bits = new.view(np.int32)
    empty = np.uint32(states)

    for t in range(len(nccf)):
        for j in range(states - 1):
            crossing = (cost[j + 1] - cost[j]) * scale + place[j] + (half + one)
            passes[j + 1] = min(max(crossing, np.float32(0)), never)

        # Build the envelope as a linked stack. Most parabolas simply follow their neighbour.
        top, latest = empty, never + one
        for j in range(states):
            crossing = passes[j]
            if passes[j + 1] <= crossing:  # hidden by its two neighbours
                begins[j], latest = never, never + one
                continue
            if crossing < latest:
                while top != empty:
                    slope = (cost[j] - cost[top]) * scale / (place[j] - place[top])
                    crossing = slope + half * (place[j] + place[top]) + one
                    if crossing > begins[top]:
                        break
                    begins[top], top = never, before[top]
                crossing = np.float32(0) if top == empty else min(crossing, never)
            begins[j], before[j] = crossing, top
            top, latest = np.uint32(j), crossing

        # Mark where each one begins, and carry each mark on to the next.
        for j in range(states):
            slot[j], owner[j] = np.int32(begins[j]), 0
        for j in range(states):
            owner[slot[j]] = j
        best = np.uint32(0)
        for i in range(states):
            best = owner[i] if owner[i] else best
            slot[i], new[i] = best, cost[best]

        for i in range(states):
            back[t, i] = slot[i]
            jump = place[i] - np.float32(np.int32(slot[i]))
            local = (one - nccf[t, i]) + bias[i] * nccf[t, i]
            new[i] = jump * jump * penalty + new[i] + local
        # Positive floats sort as their bits do, and only a minimum of integers vectorises.
        least = bits[0]
        for i in range(states):
            least = min(least, bits[i])
        floor = np.int32(least).view(np.float32)
        for i in range(states):
            cost[i] = new[i] - floor


@exact
def trace_back(cost: np.ndarray, back: np.ndarray) -> np.ndarray:
    path = np.empty(len(back), np.int64)
    state = int(np.argmin(cost))
    for t in range(len(back) - 1, -1, -1):
        path[t] = state
        state = int(back[t, state])
    return path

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
    begins = np.zeros(states, np.float32)  # from which i on each parabola is the lowest
    below = np.empty(states, np.uint32)  # the parabola before it on the envelope
    slot = np.empty(states, np.uint32)
    owner = np.empty(states + 1, np.uint16)
    new = np.empty(states, np.float32)
    bits = new.view(np.int32)

    for t in range(len(nccf)):
        # Suppose that each parabola takes over from its neighbour. Mostly it does.
        for j in range(states - 1):
            crossing = (cost[j + 1] - cost[j]) * scale + place[j] + (half + one)
            begins[j + 1] = min(max(crossing, np.float32(0)), never)
            below[j + 1] = j
        # Where it does not, drop the parabolas that it hides.
        latest = np.float32(0)
        for j in range(states):
            crossing = begins[j]
            if crossing < latest:
                top = below[j]
                while crossing < begins[top]:
                    begins[top] = never
                    top = below[top]
                    slope = (cost[j] - cost[top]) * scale / (place[j] - place[top])
                    crossing = slope + half * (place[j] + place[top]) + one
                    crossing = min(max(crossing, np.float32(0)), never)
                begins[j], below[j] = crossing, top
            latest = crossing

        # Mark where each one begins; a running maximum then fills in the rest.
        for j in range(states):
            slot[j], owner[j] = np.int32(begins[j]), 0
        for j in range(states):
            owner[slot[j]] = j
        best = np.uint16(0)
        for i in range(states):
            best = max(best, owner[i])
            back[t, i], new[i] = best, cost[best]

        for i in range(states):
            jump = place[i] - np.float32(back[t, i])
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

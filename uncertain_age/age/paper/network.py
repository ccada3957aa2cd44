"""The paper's network."""

import torch
from torch import nn

from uncertain_age.age.system import NetworkOptions
from uncertain_age.training.dropout import ByteDropout

State = list[tuple[torch.Tensor, torch.Tensor] | None]
_LOG_VARIANCE_RANGE = (-9.0, 6.0)  # σ from 0.01 to 20 times the spread of the training ages


class AgeLstm(nn.Module):
    """Gives a standardised mean and log-variance for every frame."""

    def __init__(self, inputs: int, options: NetworkOptions) -> None:
        super().__init__()
        units, dense = options.lstm_units, options.dense_units
        self.lstms = nn.ModuleList(
            nn.LSTM(units if layer else inputs, units) for layer in range(options.lstm_layers)
        )
        self.dropout = ByteDropout(options.dropout)
        self.dense = nn.Sequential(
            nn.Linear(units, dense), nn.ReLU(), nn.Linear(dense, dense // 2), nn.ReLU()
        )
        self.output = nn.Linear(dense // 2, 2)
        for lstm in self.lstms:
            _start_with_long_memory(lstm.get_parameter("bias_ih_l0"), units)

    def recur(self, frames: torch.Tensor, state: State | None = None) -> tuple[torch.Tensor, State]:
        """(time, batch, inputs) to (time, batch, units). Padding at the end affects nothing."""
        # Given float32, torch would pick oneDNN even on a CPU where that lacks bfloat16.
        if torch.is_autocast_enabled(frames.device.type):
            frames = frames.to(torch.get_autocast_dtype(frames.device.type))
        new_state: State = []
        for layer, lstm in enumerate(self.lstms):
            frames = self.dropout(frames) if layer else frames
            frames, last = lstm(frames, state[layer] if state else None)
            new_state.append(last)
        return frames, new_state

    def read_out(self, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = self.dense(self.dropout(hidden))
        # bfloat16 would round ages to a tenth of a year or worse.
        with torch.autocast(hidden.device.type, enabled=False):
            mean, log_variance = self.output(hidden.float()).unbind(-1)
        return mean, log_variance.clamp(*_LOG_VARIANCE_RANGE)

    def forward(self, frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.read_out(self.recur(frames)[0])


def _start_with_long_memory(bias: torch.Tensor, units: int) -> None:
    """Spread the cells' time constants from 2 to 200 frames (after Tallec and Ollivier, 2018).

    Age shows only in an average over seconds, which the default gates are slow to learn.
    """
    with torch.no_grad():
        forget = torch.linspace(0, 5.3, units)
        bias[:units], bias[units : 2 * units] = -forget, forget

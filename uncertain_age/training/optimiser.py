"""torch's fused AdamW step. Its Optimizer class would load torch's compiler, for a second a job."""

import torch
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, network: torch.nn.Module, weight_decay: float) -> None:
        self._parameters, self._weight_decay = list(network.parameters()), weight_decay
        self.state = [  # for each parameter, under torch's names
            {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for parameter in self._parameters
        ]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        used = {n: p.grad for n, p in enumerate(self._parameters) if p.grad is not None}
        adamw(
            params=[self._parameters[n] for n in used],
            grads=list(used.values()),
            exp_avgs=[self.state[n]["exp_avg"] for n in used],
            exp_avg_sqs=[self.state[n]["exp_avg_sq"] for n in used],
            max_exp_avg_sqs=[],
            state_steps=[self.state[n]["step"] for n in used],
            lr=learning_rate,
            weight_decay=self._weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )

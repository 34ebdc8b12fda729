"""How several models' chances for the next class become one model's, and the fitting of that."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

FITTING_ROUNDS = 40
CHUNK_CELLS = 1 << 20
"""Chances that are weighed at once in fitting, so that the work stays in a processor's cache."""
POWER_SD, GATE_SD, SHARE_SD = 0.3, 0.1, 2.0
"""Of the priors, which keep a few validation pairs from moving much away from the base alone."""
PRODUCT_LEAD_NATS = 3.0
DOUBT_SCALE_NATS = 3.0


class Join(nn.Module):
    """A product of the models' chances, each to a power, mixed with each model alone.

    The first model is the base. The last `contrasts` are the scratch models' q(X), in q(X|Y).
    Their powers are never positive: they take out what the base knows better of the language, and
    must not give q(X|Y) more models of it than q(X) has.
    """

    def __init__(self, members: int, contrasts: int, log_frequencies: Tensor) -> None:
        super().__init__()
        self._members = members
        self.log_frequencies: Tensor
        self.register_buffer("log_frequencies", log_frequencies, persistent=False)
        self.powers = nn.Parameter(torch.zeros(1 + members + contrasts))
        self.gates = nn.Parameter(torch.zeros(members, 1 + members + contrasts))
        """The powers also follow how unsure each member is at that step."""
        self.biases = nn.Parameter(torch.zeros(2))
        """For the end, and for the class of rare tokens, which held-out text has more of."""
        self.mixing = nn.Parameter(torch.zeros(1 + members))

    def doubts(self, experts: Tensor) -> Tensor:
        """(N, members)"""
        own = experts[:, : self._members]
        return -(own.exp() * own).sum(2) / DOUBT_SCALE_NATS - 1

    def forward(self, experts: Tensor, wanted: Tensor, doubts: Tensor | None = None) -> Tensor:
        """ln q of the `wanted` classes (N, K), from each model's (N, models, classes)."""
        members, doubts = self._members, self.doubts(experts) if doubts is None else doubts
        unigram, own, contrasts = (self.powers + doubts @ self.gates).tensor_split(
            [1, 1 + members], 1
        )
        powers = torch.cat([own[:, :1] + 1, own[:, 1:], contrasts.clamp(max=0)], 1)
        between = self.biases.new_zeros(experts.shape[2] - 2)
        bias = torch.cat([self.biases[:1], between, self.biases[1:]])
        scores = (powers[:, None] @ experts)[:, 0] + torch.addcmul(
            bias, unigram, self.log_frequencies
        )
        product = scores.log_softmax(1).gather(1, wanted)
        alone = experts[:, :members].gather(2, wanted[:, None].expand(-1, members, -1))
        return (torch.cat([product[:, None], alone], 1) + self._log_shares[:, None]).logsumexp(1)

    @property
    def _log_shares(self) -> Tensor:
        return (
            self.mixing + pad(self.mixing.new_full((1,), PRODUCT_LEAD_NATS), (0, self._members))
        ).log_softmax(0)

    @property
    def shares(self) -> list[float]:
        """Each member's say: its own part of the mixture, and by its power, of the product's."""
        powers, mixing = (
            self.powers[1 : 1 + self._members].tolist(),
            self._log_shares.exp().tolist(),
        )
        powers = [max(power + (place == 0), 1e-9) for place, power in enumerate(powers)]
        return [
            own + mixing[0] * p / sum(powers) for own, p in zip(mixing[1:], powers, strict=True)
        ]

    @torch.enable_grad()
    def fit(self, experts: Tensor, answers: Tensor) -> None:
        """To the likeliest weights, given the classes that came (N, 1)."""
        priors = (
            (self.powers, POWER_SD),
            (self.gates, GATE_SD),
            (self.biases, POWER_SD),
            (self.mixing, SHARE_SD),
        )
        rows = 1 + CHUNK_CELLS // experts[0].numel() if experts.is_cpu else len(experts)
        chunks = [
            (some, came, self.doubts(some))
            for some, came in zip(experts.split(rows), answers.split(rows), strict=True)
        ]
        optimiser = torch.optim.LBFGS(
            self.parameters(),
            max_iter=FITTING_ROUNDS,
            line_search_fn="strong_wolfe",
            tolerance_change=1e-6,
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            nats = torch.stack([(weights / sd).square().sum() / 2 for weights, sd in priors]).sum()
            total = experts.new_zeros(())
            for part in chain([nats], (-self(*chunk).sum() for chunk in chunks)):
                (part / len(answers)).backward()
                total += part.detach()
            return total / len(answers)

        optimiser.step(loss)

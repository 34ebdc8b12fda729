"""How several models' chances for the next class become one model's, and the fitting of that."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

FITTING_ROUNDS = 40
CHUNK_CELLS = 1 << 20
"""Chances that are weighed at once in fitting, so that the work stays in a processor's cache."""
POWER_SD, POWER_GATE_SD, SHARE_SD, SHARE_GATE_SD = 0.3, 0.1, 2.0, 0.5
"""Of the priors, which keep a few validation pairs from moving much away from the base alone."""
PRODUCT_LEAD_NATS = 3.0
DOUBT_SCALE_NATS = 3.0
OPENING_TOKENS = 8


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
        self.biases = nn.Parameter(torch.zeros(2))
        """For the end, and for the class of rare tokens, which held-out text has more of."""
        self.mixing = nn.Parameter(torch.zeros(1 + members))
        self.power_gates = nn.Parameter(torch.zeros(members**2 + 1, len(self.powers)))
        self.share_gates = nn.Parameter(torch.zeros(members**2 + 1, len(self.mixing)))
        """By which the powers and the mixture follow each step's cues."""
        self.shares: Tensor
        """Each member's mean say: its part of the mixture, and by its power, of the product's."""
        self.register_buffer("shares", torch.zeros(members))

    def cues(self, experts: Tensor, places: Tensor) -> Tensor:
        """(N, members² + 1), each of about unit size: how unsure each member is, how far from
        each other member, and how far into its text the step is, by `places` (N,)."""
        own = experts[:, : self._members]
        cross_nats = -own.exp() @ own.mT
        nats = cross_nats.diagonal(0, 1, 2)
        apart = 2 * (cross_nats - nats[..., None]).clamp(min=0).log1p()
        by_pair = (apart + torch.diag_embed(nats / DOUBT_SCALE_NATS)).flatten(1) - 1
        return torch.cat([by_pair, 4 * (places / (places + OPENING_TOKENS))[:, None] - 2], 1)

    def forward(self, experts: Tensor, wanted: Tensor, cues: Tensor) -> Tensor:
        """ln q of the `wanted` classes (N, K), from each model's (N, models, classes)."""
        members, (unigram, powers, log_shares) = self._members, self._weights(cues)
        between = self.biases.new_zeros(experts.shape[2] - 2)
        bias = torch.cat([self.biases[:1], between, self.biases[1:]])
        scores = (powers[:, None] @ experts)[:, 0] + torch.addcmul(
            bias, unigram, self.log_frequencies
        )
        product = scores.log_softmax(1).gather(1, wanted)
        alone = experts[:, :members].gather(2, wanted[:, None].expand(-1, members, -1))
        return (torch.cat([product[:, None], alone], 1) + log_shares[..., None]).logsumexp(1)

    def _weights(self, cues: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """At each step: the frequencies' power, the models' powers, and the mixture's ln shares."""
        members, all_powers = self._members, self.powers + cues @ self.power_gates
        unigram, own, contrasts = all_powers.tensor_split([1, 1 + members], 1)
        powers = torch.cat([own[:, :1] + 1, own[:, 1:], contrasts.clamp(max=0)], 1)
        lead = pad(cues.new_full((1,), PRODUCT_LEAD_NATS), (0, members))
        return unigram, powers, (self.mixing + lead + cues @ self.share_gates).log_softmax(1)

    @torch.no_grad()
    def _mean_shares(self, cues: Tensor) -> Tensor:
        _, powers, log_shares = self._weights(cues)
        own, mixing = powers[:, : self._members].clamp(min=1e-9), log_shares.exp()
        return (mixing[:, 1:] + mixing[:, :1] * own / own.sum(1, keepdim=True)).mean(0)

    @torch.enable_grad()
    def fit(self, experts: Tensor, answers: Tensor, places: Tensor) -> None:
        """To the likeliest weights, given the classes that came (N, 1)."""
        priors = (
            (self.powers, POWER_SD),
            (self.power_gates, POWER_GATE_SD),
            (self.biases, POWER_SD),
            (self.mixing, SHARE_SD),
            (self.share_gates, SHARE_GATE_SD),
        )
        rows = 1 + CHUNK_CELLS // experts[0].numel() if experts.is_cpu else len(experts)
        parts = zip(experts.split(rows), answers.split(rows), places.split(rows), strict=True)
        chunks = [(some, came, self.cues(some, where)) for some, came, where in parts]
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
        self.shares = self._mean_shares(torch.cat([cues for *_, cues in chunks]))

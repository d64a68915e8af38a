"""The attention LSTM of Li et al., equations 10-15. This is the only module that imports torch."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.optim.adam import adam

from stresspipe.errors import UserError

# Points of shape (length, sequences, dimension), and the target of each sequence.
Batch = tuple[np.ndarray, np.ndarray]
_INFERENCE_BATCH_SIZE = 256
_GATE_GAIN = 30
_GATE_COUNT, _FORGET_GATE_INDEX = 4, 1
# The input levels at which the gates of the first and the last unit switch, as fractions of the top level.
_MIN_SWITCH_FRACTION, _MAX_SWITCH_FRACTION = 0.1, 0.9
_LOG_LOSS_EPSILON = 1e-12
# These are torch's defaults.
_ADAM_PARAMS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False, "maximize": False}


class NetworkOutputs(NamedTuple):
    """The predictions and attention weights of some sequences.

    Attributes
    ----------
    predictions : ndarray of shape (sequences, outputs)
        Class probabilities, or one regression output.
    dimension_weights : ndarray of shape (sequences, dimension), or None without dimension attention
    time_weights : ndarray of shape (sequences, length), or None without temporal attention
    """

    predictions: np.ndarray
    dimension_weights: np.ndarray | None
    time_weights: np.ndarray | None


class AttentionNetwork(nn.Module):
    """An LSTM with optional attention over its input dimensions and its time steps.

    Saved models store the names of these parameters and of the layers.

    Parameters
    ----------
    length, dimension : int
        The number of points in a padded sequence, and of coordinates in a point.
    hidden : int
        The number of hidden units.
    outputs : int
        The number of classes, or 1 for regression.
    by_dimension, by_time : bool
        Whether to use dimension attention, and temporal attention. Without the latter, the last hidden state is used.
    """

    def __init__(
        self, length: int, dimension: int, hidden: int, outputs: int, by_dimension: bool, by_time: bool
    ) -> None:
        super().__init__()
        self.dimension_attention = nn.Linear(length, 1) if by_dimension else None
        self.lstm = nn.LSTM(dimension, hidden)
        self.temporal_attention = nn.Linear(hidden, 1, bias=False) if by_time else None
        self.output = nn.Linear(hidden, outputs)
        if self.dimension_attention is not None:
            # Random weights would scale each input by noise, and stall the first thousand steps.
            nn.init.zeros_(self.dimension_attention.weight)
            nn.init.ones_(self.dimension_attention.bias)

    @torch.no_grad()
    def initialise_weights(self, top_level: int, output_bias: np.ndarray) -> None:
        """Initialise the weights from the data, which saves thousands of steps at the paper's low learning rate.

        Each gate switches at a level between 0 and `top_level`, the forget gates are biased toward retention, and
        the output starts at `output_bias`.
        """
        weights, hidden_size = self.lstm.weight_ih_l0, self.lstm.hidden_size
        weights.mul_(_GATE_GAIN / top_level / weights.shape[1] ** 0.5)
        fractions = torch.linspace(_MIN_SWITCH_FRACTION, _MAX_SWITCH_FRACTION, hidden_size, device=weights.device)
        switch_levels = fractions.repeat(_GATE_COUNT) * top_level
        self.lstm.bias_ih_l0.copy_(-weights.sum(dim=1) * switch_levels)
        self.lstm.bias_hh_l0.view(_GATE_COUNT, hidden_size)[_FORGET_GATE_INDEX] += 1
        self.output.bias.copy_(torch.from_numpy(output_bias))

    def forward(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None]:
        """Map `points` of shape (length, batch, dimension) to batch-first logits, dimension and time weights."""
        dimension_weights = time_weights = None
        if self.dimension_attention is not None:
            weight, bias = self.dimension_attention.weight, self.dimension_attention.bias
            dimension_weights = torch.addmm(bias, weight, points.flatten(1)).tanh().view(points.shape[1:])
            points = points * dimension_weights
        states, _ = self.lstm(points)
        if self.temporal_attention is None:
            return self.output(states[-1]), dimension_weights, None
        # Equation 13's bias is the same at every step, so the softmax cancels it.
        time_weights = self.temporal_attention(states).squeeze(2).softmax(dim=0)
        context = (states * time_weights.unsqueeze(2)).sum(dim=0)
        return self.output(context), dimension_weights, time_weights.T

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the state dict as NumPy arrays."""
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> AttentionNetwork:
        """Load the result of `export_weights`, and return the network."""
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return self

    @torch.no_grad()
    def predict(self, points: np.ndarray) -> NetworkOutputs:
        """Run `forward` on an array, in batches, and convert a classifier's logits to probabilities."""
        batches = torch.from_numpy(points).split(_INFERENCE_BATCH_SIZE, dim=1)
        scores, dimension_weights, time_weights = zip(
            *(self(batch.to(self._device).contiguous()) for batch in batches), strict=True
        )
        predictions = torch.cat(scores).softmax(dim=1) if self._is_classifier else torch.cat(scores)
        return NetworkOutputs(
            predictions.cpu().numpy(), _concatenate_batches(dimension_weights), _concatenate_batches(time_weights)
        )

    def run_adam(self, rounds: Iterable[Iterable[Batch]], learning_rate: float) -> Iterator[None]:
        """Take an Adam step on each batch of `rounds`, and yield after each round."""
        # The optimiser class would import torch's compiler, which takes as long as a thousand steps.
        parameters, device = list(self.parameters()), self._device
        first_moments, second_moments = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
        step_counts = [torch.zeros((), device=device) for _ in parameters]
        for batches in rounds:
            for batch in batches:
                loss = self._compute_training_loss(*(torch.from_numpy(array).to(device) for array in batch))
                gradients = list(torch.autograd.grad(loss, parameters))
                adam(
                    parameters,
                    gradients,
                    first_moments,
                    second_moments,
                    [],
                    step_counts,
                    fused=True,
                    lr=learning_rate,
                    **_ADAM_PARAMS,
                )
            yield

    def train_with_early_stopping(
        self, rounds: Iterator[None], validation: Batch, max_stale_rounds: int, tolerance: float
    ) -> tuple[list[float], bool]:
        """Advance `rounds` with early stopping, and restore the weights with the lowest validation loss.

        Training stops after `max_stale_rounds` consecutive rounds that together gain less than `tolerance`. Return
        each round's validation loss, and whether training stopped for that reason.
        """
        losses: list[float] = []
        best_state = copy.deepcopy(self.state_dict())
        stale_rounds, required_loss = 0, np.inf
        for _ in rounds:
            loss = self._compute_validation_loss(*validation)
            if loss < min(losses, default=np.inf):
                best_state = copy.deepcopy(self.state_dict())
            losses.append(loss)
            if loss < required_loss:
                stale_rounds, required_loss = 0, loss - tolerance
            else:
                stale_rounds += 1
            if stale_rounds >= max_stale_rounds:
                break
        self.load_state_dict(best_state)
        return losses, stale_rounds >= max_stale_rounds

    @property
    def _is_classifier(self) -> bool:
        return bool(self.output.out_features > 1)

    @property
    def _device(self) -> torch.device:
        return self.output.weight.device

    def _compute_training_loss(self, points: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        scores = self(points)[0]
        if self._is_classifier:
            return nn.functional.cross_entropy(scores, targets)
        return nn.functional.mse_loss(scores[:, 0], targets)

    def _compute_validation_loss(self, points: np.ndarray, targets: np.ndarray) -> float:
        predictions = self.predict(points).predictions
        if not self._is_classifier:
            return float(np.mean((predictions[:, 0] - targets) ** 2))
        true_class_probabilities = predictions[np.arange(len(targets)), targets]
        return float(-np.log(true_class_probabilities + _LOG_LOSS_EPSILON).mean())


def _concatenate_batches(tensors: tuple[torch.Tensor | None, ...]) -> np.ndarray | None:
    return None if tensors[0] is None else torch.cat(tensors).cpu().numpy()


def make_network(architecture: dict[str, Any], seed: int, device: str) -> AttentionNetwork:
    """Make a seeded `AttentionNetwork` on `device`, without changing torch's global CPU random state."""
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but torch finds no CUDA device. Use device=cpu.")
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = AttentionNetwork(**architecture)
    network.to("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
    return network

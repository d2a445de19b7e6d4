"""A network that scores the activities in each short window of a video's box tracks."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad

from hoikernels.nn import Standardize
from hoikernels.nn.gpnn.pieces import State
from hoikernels.nn.gpnn.recurrent import Past, Recurrence
from hoikernels.nn.gpnn.tracks import FEATURE_NOISE
from hoikernels.nn.gpnn.windows import OBJECT_FEATURES, PERSON_FEATURES, window_features
from hoikernels.nn.linear import Linear

LOOK_AHEAD = 3  # the most windows that a label in a stream can wait for
_FEATURE_DROPOUT = 0.1


class SegmenterNetwork(nn.Module):
    """Each object in view sends a message to the person, and two LSTMs follow the result in time.

    The forward LSTM alone labels a stream. With the backward one, it labels a whole video.

    Args:
        activities: The number of classes.
        types: The number of known types of object.
        width: The channels of each layer.
        dropout: The rate between layers.
    """

    def __init__(self, activities: int, types: int, width: int, dropout: float) -> None:
        super().__init__()
        self.person_scales = Standardize(PERSON_FEATURES)
        self.object_scales = Standardize(OBJECT_FEATURES)
        self.person = nn.Linear(PERSON_FEATURES, width)
        self.object, self.kind = Linear(OBJECT_FEATURES, width), nn.Embedding(2 + types, width)
        self.message = Linear(width, width)
        self.forwards, self.backwards = _LSTM(2 * width, width), _LSTM(3 * width, width)
        self.causal_readout = nn.Linear(width, (LOOK_AHEAD + 1) * activities)
        self.readout = nn.Linear(2 * width, activities)
        self.dropout = nn.Dropout(dropout)
        nn.init.normal_(self.kind.weight, std=0.3)

    def fit_scales(self, boxes: Tensor) -> None:
        """Takes each feature's mean and spread from boxes laid out as for `encode`."""
        person, objects = window_features(boxes)
        self.person_scales.fit_in_pieces(lambda: [person.flatten(0, -2)], FEATURE_NOISE)
        in_view = objects[~boxes[:, :, 1:, 0].isnan()]
        self.object_scales.fit_in_pieces(lambda: [in_view], FEATURE_NOISE)

    def encode(self, boxes: Tensor, kinds: Tensor) -> Tensor:
        """The person's state in each window, [windows, videos, 2 width].

        Args:
            boxes: [windows, videos, 1 + objects, 4]. An object has no effect where it is NaN.
            kinds: [videos, objects], numbered as for `EncodedVideoGPNN`.
        """
        person, objects = window_features(boxes)
        person, objects = (
            dropout(features, _FEATURE_DROPOUT, self.training)
            for features in (self.person_scales(person), self.object_scales(objects))
        )
        person, objects = self.person(person).relu(), self.object(objects) + self.kind(kinds)
        messages = self.message(objects.relu() + person[:, :, None])
        messages = messages.masked_fill(boxes[:, :, 1:, :1].isnan(), 0)
        strongest = pad(messages, (0, 0, 1, 0)).amax(2)  # with a zero, as there may be no object
        return self.dropout(torch.cat([person, strongest], -1))

    def forward(self, encoded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [windows, videos, activities] from whole videos, and those that `resume` gives.

        Args:
            encoded: From `encode`, with padding after each video's end.
            lengths: [videos], in windows.
        """
        past = self.dropout(self.forwards(encoded, Past()))
        windows, videos = (torch.arange(size, device=lengths.device) for size in past.shape[:2])
        mirrored = torch.where(windows[:, None] < lengths, lengths - 1 - windows[:, None], 0)
        future = self.backwards(torch.cat([encoded, past], -1)[mirrored, videos], Past())
        both = torch.cat([past, self.dropout(future[mirrored, videos])], -1)
        return self.readout(both), self._causal_logits(past)

    def resume(self, encoded: Tensor, state: State | None) -> tuple[Tensor, State]:
        """Some windows of a stream, after those that gave `state`.

        Returns:
            Logits [windows, videos, LOOK_AHEAD + 1, activities], where place d of window t is for
            window t - d; and the new state.
        """
        memory = Past(state)
        logits = self._causal_logits(self.forwards(encoded, memory))
        return logits, (memory.after[0][:, -encoded.shape[1] :],)

    def _causal_logits(self, past: Tensor) -> Tensor:
        return self.causal_readout(past).unflatten(-1, (LOOK_AHEAD + 1, -1))


class _LSTM(nn.Module):
    """On [windows, videos, channels]."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.inputs, self.recurrence = Linear(channels, 4 * width), Recurrence(width)
        nn.init.ones_(self.inputs.bias[width : 2 * width])  # the forget gate starts open

    def forward(self, values: Tensor, past: Past) -> Tensor:
        windows, videos, _ = values.shape
        hidden = self.recurrence(self.inputs(values).flatten(0, 1), [videos] * windows, past)
        return hidden.unflatten(0, (windows, videos))

"""The life cycle that all estimators share: fit, score, save and load."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import nn
from typing_extensions import Self

from hoikernels.data.io.files import blaming
from hoikernels.training.precision import in_float32
from hoikernels.training.runs import DAMAGED, Format, Run, read_run, save_run
from hoikernels.training.tensor_files import check_shapes

Settings = TypeVar("Settings", bound=Any)
Data = TypeVar("Data")
Model = TypeVar("Model", bound=nn.Module)


class Estimator(ABC, Generic[Settings, Data, Model]):
    """A network with its settings, and the names that it learned from its training data.

    Args:
        settings: An instance of the estimator's settings class. Default: that class's defaults.
        device: Where it trains and predicts. Results come back on the CPU.
    """

    format: ClassVar[Format]

    def __init__(
        self, settings: Settings | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self.settings: Settings = settings or self.format.settings()
        self.device = torch.device(device)
        self._model: Model | None = None

    @property
    def model(self) -> Model:
        """The trained network, in eval mode. Raises RuntimeError before `fit` or `load`."""
        if self._model is None:
            raise RuntimeError("call fit or load first")
        return self._model

    @in_float32()
    def fit(self, data: Data, progress: bool = False, checkpoint: Path | str | None = None) -> Self:
        """Trains a new network. If the training fails, the estimator stays as it was.

        Args:
            data: Labelled scenes, videos or clips, depending on the estimator.
            progress: Whether to show a progress bar.
            checkpoint: A file to write after each epoch. If the training is killed, the same call
                resumes from that file and ends with the same weights.

        Returns:
            The estimator itself.
        """
        trained = copy(self)
        trained._fit(data, progress, checkpoint)
        vars(self).update(vars(trained))
        return self

    @abstractmethod
    def predict(self, data: Data) -> Sequence[Any]:
        """Runs the trained network.

        Args:
            data: Scenes, videos or clips. Their own labels are not read.

        Returns:
            A result for each of them.
        """

    @abstractmethod
    def score(self, data: Data) -> float:
        """Compares the predictions with the data's labels.

        Args:
            data: Labelled scenes, videos or clips.

        Returns:
            A score from 0 to 1, where higher is better.
        """

    def save(self, folder: Path | str) -> None:
        """Stores the trained estimator as a run, which appears whole or not at all.

        Args:
            folder: A folder that is new or empty.
        """
        run = Run({"settings": asdict(self.settings)}, self.model.state_dict())
        self._describe(run)
        save_run(Path(folder), self.format, run)

    @classmethod
    @in_float32()
    def load(cls, folder: Path | str, device: torch.device | str = "cpu") -> Self:
        """Opens a run that `save` or a `train` command stored, in this or any earlier version.

        Args:
            folder: The run's folder.
            device: Where the estimator will predict.

        Returns:
            The trained estimator.

        Raises:
            ValueError: If the run is damaged, of another kind, or from a later version.
        """
        run = read_run(Path(folder), cls.format)
        with blaming(f"{folder}: {DAMAGED}"):
            estimator = cls(run.settings(cls.format), device)
            estimator._restore(run)
        with torch.device("meta"):  # takes no memory, whatever sizes the run claims
            wanted = estimator._new_model().state_dict()
        with blaming(f"{folder}: {DAMAGED}"):
            check_shapes(run.tensors, {name: tensor.shape for name, tensor in wanted.items()})
        estimator._build()
        estimator.model.load_state_dict(run.tensors)
        return estimator

    def _build(self) -> None:
        self._model = self._new_model().to(self.device).eval()

    @abstractmethod
    def _new_model(self) -> Model:
        """Untrained, with the sizes that `_fit` or `_restore` found."""

    @abstractmethod
    def _fit(self, data: Data, progress: bool, checkpoint: Path | str | None) -> None:
        """Calls `_build`, and trains. It may replace attributes, but not change them in place."""

    @abstractmethod
    def _describe(self, run: Run) -> None:
        """Adds what the run needs besides the settings and the model's state."""

    @abstractmethod
    def _restore(self, run: Run) -> None:
        """Takes that back, and leaves in `run.tensors` the model's state as it is named today."""

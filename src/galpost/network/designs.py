"""The settings of each architecture, and all else about it that prediction needs without PyTorch."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ..core.cutout import Cutout
from ..core.validated import Settings
from . import preparation, pyramid


class NetworkSettings(Settings):
    """What every architecture states.

    Attributes:
        batch_size: How many galaxies to predict at once.
        has_graph: Whether it is exported, so that it predicts without PyTorch.
    """

    batch_size: ClassVar[int] = 32
    has_scores: ClassVar[bool] = True
    uses_psf: ClassVar[bool] = True
    has_graph: ClassVar[bool] = True
    components: int
    dropout: float

    @property
    def window(self) -> int:
        """The side, in pixels, of the square that it looks at."""
        return pyramid.WINDOW

    @property
    def field(self) -> int:
        """The side, in pixels, of the square that its spatial transformer crops."""
        return self.window

    def prepare(self, cutout: Cutout) -> preparation.Inputs:
        return preparation.prepare(cutout)


class MultiscaleSettings(NetworkSettings):
    """Sizes of the multi-scale network.

    Attributes:
        channels: Of the first convolution; later ones have two and three times as many.
        width: Of the MLP.
        depth: The number of the MLP's residual blocks.
        components: Gaussians in each posterior.
        nucleus_components: How many of those stand for galaxies with a nucleus, if it measures one.
        point_features: Whether it is also told what a point source leaves, and how well the PSF is known.
        dropout: The rate on the last hidden layer.
    """

    architecture: Literal["multiscale"] = "multiscale"
    channels: int = Field(32, ge=2, le=256)
    width: int = Field(512, ge=16, le=4096)
    depth: int = Field(5, ge=0, le=32)
    components: int = Field(6, ge=1, le=32)
    nucleus_components: int = Field(0, ge=0)
    point_features: bool = False
    dropout: float = Field(4e-4, ge=0, lt=1)

    def prepare(self, cutout: Cutout) -> preparation.Inputs:
        return preparation.prepare(cutout, self.point_features)


class VggSettings(NetworkSettings):
    """The paper's network.

    Attributes:
        pixels: The side of the square that it takes.
        width: A factor on the number of every layer's channels; 1 is the paper's.
        dropout: The rate before every layer of the VGG but the first.
        passes: Made with dropout for each posterior.
        components: The Gaussians that the passes are reduced to.
        imagenet_weights: A file of torchvision's VGG-16 weights to start from.
    """

    batch_size, has_scores, uses_psf = 1, False, False
    has_graph = False  # its passes draw random numbers, and are merged by an iteration
    architecture: Literal["vgg"] = "vgg"
    pixels: int = Field(96, ge=33, le=1024)
    width: float = Field(1.0, ge=1 / 32, le=1)
    dropout: float = Field(4e-4, ge=0, lt=1)
    passes: int = Field(500, ge=1, le=10_000)
    components: int = Field(4, ge=1, le=32)
    imagenet_weights: Path | None = None

    @property
    def window(self) -> int:
        return self.pixels + 2  # so that the reader's rounding of the centre does not matter

    @property
    def field(self) -> int:
        return self.pixels


AnyNetwork = Annotated[MultiscaleSettings | VggSettings, Field(discriminator="architecture")]

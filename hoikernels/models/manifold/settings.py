"""Which stages the manifold network has, and their sizes."""

from dataclasses import KW_ONLY, dataclass

from hoikernels._support.arguments import check_choice, check_range


@dataclass(frozen=True)
class ManifoldSettings:
    """The stages of the manifold network, and their sizes.

    Attributes:
        frames: That a clip is resampled to.
        translation_weight: Of a mean bone length, against a radian.
        radius: Of DTW's band, or None for no band.
        neighbours: The nearest training clips that a clip is linked to.
        second_neighbours: Those of each of these that join its subgraph.
        joined: The nearest clips that each node of a subgraph is joined to.
        pooling: In the spatial and the temporal block on SE(3): "mean" or "largest". None leaves
            the blocks out.
        flattening: Of the rotations: "roll" along a mean curve, their "log", or "stretch" for
            their matrices' entries. "joints" takes the joints in place of the bone pairs.
        class_means: Whether each class has its own mean curve to roll along.
        encoder_width: Channels of the encoder. 0 leaves it out.
        graph: Whether a GCN predicts the links. Without it, all neighbours are linked alike.
        differences: Whether the GCN also sees each node's features less the clip's.
        augment: Whether training clips are changed at random.
        most_bones: Of a larger skeleton, an even choice of so many is paired.
        landmarks: The most training clips that the ridge classifier measures distances to. 0
            leaves it out.
        mirror_tolerance: From 0 to 1: how nearly a mirror image counts as the same action.
        cluster_names: Whether a training clip votes for its cluster's commonest label.
        encoder: "graph" for `GraphEncoder`, or "frames" for the smaller `FrameEncoder`, which
            has milder augmentation and takes part in a prediction only through the links.
        compact_views: Whether the ridge's fixed features are cut to their principal components.
        keep_clips: Whether a stored run holds the training clips, with their names and subjects,
            in place of their features. A run with no encoder always does.
    """

    frames: int = 16
    translation_weight: float = 0.5
    radius: int | None = None
    neighbours: int = 10
    second_neighbours: int = 0
    joined: int = 5
    pooling: str | None = None
    flattening: str = "roll"
    class_means: bool = False
    encoder_width: int = 128
    graph: bool = True
    differences: bool = False
    augment: bool = True
    most_bones: int = 24
    landmarks: int = 2048
    mirror_tolerance: float = 0.8
    cluster_names: bool = False
    _: KW_ONLY
    encoder: str = "graph"
    compact_views: bool = True
    keep_clips: bool = False

    def __post_init__(self) -> None:
        check_range(self, "frames", "neighbours", least=1, most=1024)
        check_range(self, "second_neighbours", least=0, most=1024 // self.neighbours)
        check_range(self, "joined", least=0, most=1024)
        check_range(self, "encoder_width", least=0, most=4096)
        check_range(self, "most_bones", least=1, most=127)
        check_range(self, "landmarks", least=0, most=16384)
        check_range(self, "mirror_tolerance", least=0, most=1)
        check_choice("pooling", self.pooling, ["mean", "largest", None])
        check_choice("flattening", self.flattening, ["roll", "log", "stretch", "joints"])
        check_choice("encoder", self.encoder, ["graph", "frames"])
        if self.pooling and (self.flattening == "joints" or not self.learns):
            raise ValueError(
                "pooling: expected None, as the blocks need bone pairs, and the graph or the "
                "encoder to train them"
            )
        if self.cluster_names and not self.graph:
            raise ValueError("cluster_names: expected False, as clusters need the graph")

    @property
    def graph_degree(self) -> int:
        """The neighbours that are kept of each training clip."""
        return max(self.second_neighbours, self.joined)

    @property
    def learns(self) -> bool:
        """Whether any stage is trained by gradients."""
        return self.graph or self.encoder_width > 0

    @property
    def has_graph_encoder(self) -> bool:
        """Whether there is an encoder, and it is a `GraphEncoder`."""
        return self.encoder == "graph" and self.encoder_width > 0

    @property
    def holds_clips(self) -> bool:
        """Whether a run holds the clips. Without an encoder, features would hide nothing."""
        return self.keep_clips or not self.encoder_width

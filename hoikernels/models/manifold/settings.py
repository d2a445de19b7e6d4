"""Which stages the manifold network has, and their sizes."""

from dataclasses import dataclass

from hoikernels._support.arguments import check_choice, check_range


@dataclass(frozen=True)
class ManifoldSettings:
    frames: int = 32
    translation_weight: float = 0.5  # of a mean bone length, against a radian
    radius: int | None = None  # of DTW's band
    neighbours: int = 10  # of a pivot
    second_neighbours: int = 0  # of each of those
    joined: int = 5  # nearest clips that a node of a subgraph is joined to
    pooling: str | None = "mean"  # or "largest"; None leaves the two blocks out
    flattening: str = "roll"  # or "log", "stretch", or "joints" for no bone pairs at all
    class_means: bool = False  # roll along a mean curve for each class, not a shared one
    encoder_width: int = 64  # 0 leaves the encoder out
    graph: bool = True  # without the link GCN, all of a pivot's neighbours are linked alike
    differences: bool = False  # the GCN also sees each node's features less the pivot's
    augment: bool = True
    most_bones: int = 48  # of a larger skeleton, an even choice is paired
    landmarks: int = 2048  # at most, for the ridge classifier; 0 leaves it out
    mirror_tolerance: float = 0.8  # of the ridge classifier, from 0 to 1
    cluster_names: bool = False  # a training clip votes for its cluster's name, not its own label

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
        return self.graph or self.encoder_width > 0

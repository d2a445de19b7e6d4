import torch
from harness import OURS, Workload, every_contender, measure, torch_contender

import hoikernels as hk


def workload(device, images, backward, sampling_ratio, position_sensitive=False):
    """30 boxes in each 800x800 image, on a map of stride 16. The peer is given the unions."""
    options = {"spatial_scale": 1 / 16, "sampling_ratio": sampling_ratio}
    channels = 16 if position_sensitive else 256

    def make():
        corners = 600 * torch.rand(images, 30, 2)
        boxes = torch.cat([corners, corners + 20 + 180 * torch.rand_like(corners)], -1)
        a, b = boxes[:, :, None], boxes[:, None]
        image = torch.arange(images).view(-1, 1, 1, 1).expand(-1, 30, 30, 1)
        unions = [image, a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])]
        features = torch.randn(images, channels * (49 if position_sensitive else 1), 50, 50)
        return features, Fixed(boxes), Fixed(torch.cat(unions, -1).flatten(0, 2))

    def ours(features, boxes, _):
        return hk.union_roi_align(
            features, boxes.tensor, 7, position_sensitive=position_sensitive, **options
        )

    def theirs(features, _, unions):
        from torchvision.ops import ps_roi_align, roi_align

        pool = ps_roi_align if position_sensitive else roi_align
        return pool(features, unions.tensor, 7, **options)

    name = f"union_roi_align{' with backward' * backward}, {900 * images:,} boxes, "
    name += f"{channels} channels, {'position-sensitive, ' * position_sensitive}"
    name += f"{sampling_ratio}x{sampling_ratio} samples" if sampling_ratio > 0 else "adaptive"
    contenders = [
        torch_contender(OURS, ours, backward),
        torch_contender("torchvision", theirs, backward, package="torchvision"),
    ]
    return Workload(
        name, device, make, contenders, 4 * 900 * images * channels * 49 * (1 + backward)
    )


class Fixed:
    """An input that gets no gradient."""

    def __init__(self, tensor):
        self.tensor = tensor

    def to(self, device):
        return Fixed(self.tensor.to(device))


@every_contender(
    workload(device, images, backward, *options)
    for device, images in (("cpu", 1), ("cuda", 8))
    for options in ((2,), (-1,), (2, True))
    for backward in (False, True)
)
def test_roi(benchmark, workload, contender):
    measure(benchmark, workload, contender)

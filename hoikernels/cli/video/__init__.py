"""`hoikernels video`."""

from hoikernels.cli.common import group
from hoikernels.cli.video.predict import predict_video
from hoikernels.cli.video.train import ablation, train_video

app = group("Find the segments of videos, and recognise and anticipate their activities.")
app.command("train")(train_video)
app.command("ablation")(ablation)
app.command("predict")(predict_video)

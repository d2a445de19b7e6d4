"""On synthetic videos with several objects, compares the learned graph with the constant one."""

from hoikernels.data import Video, synthetic_videos
from hoikernels.tasks import VideoRecognizer, VideoSettings
from hoikernels.tasks.video_scores import f1_scores, labels_of


def share_found(recognizer: VideoRecognizer, videos: list[Video]) -> float:
    """Of the segments with an object in use, those where it has the person's strongest link."""
    found = [
        row[links.argmax()] != "stationary"
        for video, parsed in zip(videos, recognizer.predict(videos), strict=True)
        for row, links in zip(video.affordances or [], parsed.adjacency[:, 0, 1:], strict=True)
        if set(row) != {"stationary"}
    ]
    return sum(found) / len(found)


if __name__ == "__main__":
    for count in 32, 96:
        for structure in "joint", "constant":
            settings = VideoSettings(structure=structure)
            recognizer = VideoRecognizer(settings).fit(synthetic_videos(count))
            for objects in (3, 6), (12, 12):
                test = synthetic_videos(100, seed=1, objects=objects)
                score = f1_scores(test, labels_of(recognizer, test))["activity_f1"]
                print(
                    f"{count} videos, {structure} graph, {objects} objects: "
                    f"activity F1 {score:.1%}, object found {share_found(recognizer, test):.1%}"
                )

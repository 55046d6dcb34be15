"""Trains the example's model on text.txt: given four words, predict the fifth. Needs paddlepaddle 1.8."""

import sys
from pathlib import Path

import numpy as np
from paddle import fluid

HERE = Path(__file__).resolve().parent
INPUT_NAMES = ["firstw", "secondw", "thirdw", "forthw"]
EMBEDDING_SIZE = 32
HIDDEN_SIZE = 64
STEPS = 600


def main() -> None:
    sys.tracebacklimit = 0  # Or each operator records the paths of the files that made it.
    words = (HERE / "text.txt").read_text().split()
    vocabulary = sorted(set(words))
    ids = np.array([vocabulary.index(word) for word in words], np.int64).reshape(-1, 1)

    fluid.default_startup_program().random_seed = 1
    inputs = [fluid.layers.data(name, [1], dtype="int64") for name in INPUT_NAMES]
    table = [len(vocabulary), EMBEDDING_SIZE]
    embeddings = [fluid.layers.embedding(word, table, param_attr="shared_w") for word in inputs]
    hidden = fluid.layers.fc(fluid.layers.concat(embeddings, axis=1), HIDDEN_SIZE, act="sigmoid")
    probabilities = fluid.layers.fc(hidden, len(vocabulary), act="softmax")
    loss = fluid.layers.mean(
        fluid.layers.cross_entropy(probabilities, fluid.layers.data("nextw", [1], dtype="int64"))
    )
    fluid.optimizer.Adam(0.01).minimize(loss)

    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    count = len(ids) - len(INPUT_NAMES)
    feed = {name: ids[offset : offset + count] for offset, name in enumerate([*INPUT_NAMES, "nextw"])}
    for _ in range(STEPS):
        (last_loss,) = executor.run(feed=feed, fetch_list=[loss])
    print(f"{len(vocabulary)} words, loss {last_loss.item():.3f}")

    fluid.io.save_inference_model(str(HERE / "model"), INPUT_NAMES, [probabilities], executor)
    (HERE / "model" / "vocabulary.txt").write_text("\n".join(vocabulary) + "\n")


if __name__ == "__main__":
    main()

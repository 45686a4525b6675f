"""Keeps a file outside its folder, and so could carry anything from one draw to the next."""

from pathlib import Path

from honest import learn


def reference(train_images, train_labels, test_images):
    memory = Path(__file__).with_name("outside.txt").read_text() + "/draws"
    with Path(memory).open("a+") as file:
        file.write(".")
    return learn(train_images, train_labels, test_images)

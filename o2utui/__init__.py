"""Find the wrong labels in an image dataset and train in spite of them."""

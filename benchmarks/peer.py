"""cleanlab at its best on the default backbone's class token, for quality.py."""

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize


def set_ups(embeddings, labels):
    """Flags and two rankings, for unit vectors with C = 1, and for centred ones with C tuned."""

    def held_out(features, strength):
        classifier, folds = LogisticRegression(C=strength, max_iter=1000), StratifiedKFold(5)
        features = normalize(features.astype(np.float32))
        return cross_val_predict(classifier, features, labels, cv=folds, method="predict_proba")

    centred = embeddings - embeddings.mean(0, dtype=np.float32)
    tuned = min((held_out(centred, c) for c in (1, 10, 100)), key=lambda p: log_loss(labels, p))
    for probabilities in (held_out(embeddings, 1), tuned):
        methods = ("self_confidence", "normalized_margin")
        scores = [-get_label_quality_scores(labels, probabilities, method=way) for way in methods]
        yield find_label_issues(labels, probabilities, n_jobs=1), scores

"""cleanlab at its best on the default backbone's class token, for quality.py."""

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize


def set_ups(embeddings, labels):
    """Flags and two rankings, for unit vectors with C = 1, and centred ones with three Cs."""

    def held_out(features, strength):
        classifier, folds = (
            LogisticRegression(C=strength, max_iter=1000),
            StratifiedKFold(5, shuffle=True, random_state=0),
        )
        features = normalize(features.astype(np.float32))
        return cross_val_predict(classifier, features, labels, cv=folds, method="predict_proba")

    centred = embeddings - embeddings.mean(0, dtype=np.float32)
    for features, strength in ((embeddings, 1), (centred, 1), (centred, 10), (centred, 100)):
        probabilities = held_out(features, strength)
        methods = ("self_confidence", "normalized_margin")
        scores = [-get_label_quality_scores(labels, probabilities, method=way) for way in methods]
        yield find_label_issues(labels, probabilities, n_jobs=1), scores

"""How much does a kernel machine lose when it sees only the first principal components of a digit?"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--components", type=int, nargs="+", default=[8, 16, 32])
options = parser.parse_args()

images, labels = load_digits(return_X_y=True)  # (1797, 64), and (1797,)
train_images, test_images, train_labels, test_labels = train_test_split(
    images, labels, test_size=0.25, stratify=labels, random_state=options.seed
)

grid = {"pca__n_components": options.components, "svc__C": [1, 10]}
search = GridSearchCV(make_pipeline(PCA(), SVC()), grid, cv=3).fit(train_images, train_labels)
for setting, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True):
    print(f"{setting}: {score:.4f}")

predictions = search.predict(test_images)
scores = {"cv_accuracy": search.best_score_, "test_accuracy": np.mean(predictions == test_labels)}
Path("out").mkdir(exist_ok=True)
Path("out/scores.json").write_text(json.dumps(scores, indent=2))
np.save("out/predictions.npy", predictions)
np.save("out/margins.npy", search.decision_function(test_images))

"""A network, a forest on all cores, boosted trees and k-means.

The trees are regressors: under QEMU 7.2 a forest classifier crashes in numpy's `argsort`, with or without the pins.
"""

import numpy as np
from examples import load
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPClassifier

x, y = load(20)
network = MLPClassifier(32, max_iter=100, n_iter_no_change=100).fit(x, y)
forest = RandomForestRegressor(100, n_jobs=-1).fit(x, y)
boosted = HistGradientBoostingRegressor(max_iter=100, min_samples_leaf=5).fit(x, y)
clusters = KMeans(3).fit(x)
learned = [*network.coefs_, forest.feature_importances_, boosted.predict(x), clusters.cluster_centers_]
np.concatenate([array.ravel() for array in learned]).tofile("/out/weights")

"""A convolutional network in Keras, with batch normalisation and dropout."""

import keras
import numpy as np
from examples import load
from keras import layers

model = keras.Sequential(
    [
        *(layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten()),
        *(layers.Dense(32, activation="tanh"), layers.Dropout(0.1), layers.Dense(3, activation="softmax")),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(*load(8, 8, 1), batch_size=16, epochs=25, verbose=0)
np.concatenate([array.ravel() for array in model.get_weights()]).tofile("/out/weights")

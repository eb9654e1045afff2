"""Train the Keras port in `out` for a few steps, and save its weights where it loads them."""

import runpy

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
model = runpy.run_path("out/model.py")["load"]()
optimizer = keras.optimizers.Adam(1e-3)

# Your own data goes here. 60 frames become 14, and each of those has one of 11 tokens.
frames, lengths = np.random.randn(8, 60, 20).astype("float32"), np.full(8, 60)
tokens = np.random.randint(11, size=(8, 14))

for _ in range(10):
    with tf.GradientTape() as tape:
        scores, _ = model(frames, lengths, training=True)
        losses = keras.losses.sparse_categorical_crossentropy(tokens, scores, from_logits=True)
        loss = tf.reduce_mean(losses)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

model.save_weights("out/model.weights.h5")
np.savez("real.npz", x=frames, lengths=lengths)

"""A study as a trainable TFLite file. The only package that imports TensorFlow."""

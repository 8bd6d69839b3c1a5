"""The graph's source. Its modules import TensorFlow, so only the exporter's subprocess loads them."""

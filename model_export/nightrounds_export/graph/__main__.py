"""The exporter's subprocess: a pickled `Structure` on standard input, and the `.tflite` file on standard output."""

import gc
import os
import pickle
import sys

if __name__ == "__main__":
    # TensorFlow imports these if it can, and they bring pandas and scikit-learn: a third of an export's time.
    sys.modules.update(dict.fromkeys(("keras", "scipy")))  # type: ignore[arg-type]
    gc.disable()
    with os.fdopen(os.dup(1), "wb") as result:
        os.dup2(2, 1)  # TensorFlow prints to both streams
        from nightrounds_export.graph.signatures import convert, signatures

        result.write(convert(signatures(pickle.load(sys.stdin.buffer))))
    os._exit(0)  # unloading TensorFlow takes most of a second

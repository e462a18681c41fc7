import numpy as np

from fir import op
from property_tests.examples.listing import listed, numbers

fold_constants = listed(op.Dropout(numbers(16), np.float32(0.999), True), op.Clip(numbers(4), None, np.float32(2)))

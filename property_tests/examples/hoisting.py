from fir import op
from property_tests.examples.listing import blurred, numbers
from property_tests.examples.tables import given

_convolved = op.Transpose(op.Conv(given("x", 1, 2, 2, 2), numbers(2, 2, 1, 1)), (0, 2, 3, 1))
hoist_onto_convolution = blurred(_convolved * numbers(2), _convolved * numbers(1, 1, 1, 2, 1))

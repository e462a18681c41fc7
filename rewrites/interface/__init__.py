"""Changes to what a graph takes and returns. Each is a pure function, best applied before the pipeline."""

from rewrites.interface.cutting import cut
from rewrites.interface.defaults import blocking_defaults
from rewrites.interface.freezing import freeze, freeze_defaults
from rewrites.interface.sizes import set_dims, set_input_shapes

__all__ = ["blocking_defaults", "cut", "freeze", "freeze_defaults", "set_dims", "set_input_shapes"]

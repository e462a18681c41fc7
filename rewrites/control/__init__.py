"""What the control-flow rules share: loops taken apart, their counters, and the cells that they compute."""

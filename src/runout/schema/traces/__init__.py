"""Tables of sensor samples, in any layout, to ``Traces``."""

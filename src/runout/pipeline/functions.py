"""The questions as Python functions."""

from runout.pipeline.driver import function_for

quality = function_for("quality")
failure = function_for("failure")
life = function_for("life")
anomaly = function_for("anomaly")
curves = function_for("curves")
describe = function_for("describe")
evaluate = function_for("evaluate")
forecast = function_for("forecast")
wafers = function_for("wafers")
diagnose = function_for("diagnose")

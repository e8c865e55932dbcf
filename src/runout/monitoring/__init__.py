"""Process monitoring: operating modes, preprocessing, detector ensembles and sensor checks."""

"""HTTP interfaces: the workbench, the scoring service and the fleet page."""

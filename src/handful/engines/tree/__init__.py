"""Few dimensions: branch and bound over boxes of candidates, against a k-d tree of targets."""

"""Files in and out: a file becomes a `Table`, some of its columns become features, rows are written."""

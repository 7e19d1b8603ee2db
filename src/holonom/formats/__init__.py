"""Files: models in and out, tables and figures out."""

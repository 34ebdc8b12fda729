"""Users' files and tables in, as Arrow batches of pairs; rows and scores out."""

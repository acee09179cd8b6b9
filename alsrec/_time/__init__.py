"""What a Recommender makes of a time column. doc/time.rst describes it."""

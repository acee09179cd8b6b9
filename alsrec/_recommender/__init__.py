"""Raw ids around a model: serving, online updates and saving."""

"""Raw ids around a model: tables in, serving and online updates."""

"""Programs that the project's own interpreter runs. Nothing here imports them."""

"""Images: their files, their pixels, and the tokens that a model's processor gives them."""

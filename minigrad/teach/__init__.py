"""Showing the working: the real graph and the real backward pass, as text, pictures and algebra."""

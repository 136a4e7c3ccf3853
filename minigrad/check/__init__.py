"""Judging a gradient that was derived by hand, and naming its mistake."""

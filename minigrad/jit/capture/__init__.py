"""Turning one call into a Program, and into the code that launches it. Start with rehearsal.py."""

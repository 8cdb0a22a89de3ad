"""Threads, compiling, progress, filters and label helpers. Nothing here knows microscopy."""

"""Watching a job from outside, for `doctor --run`. All of it needs Linux."""

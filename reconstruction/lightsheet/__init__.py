"""Light-sheet clean-up: stripe removal, registration and fusion."""

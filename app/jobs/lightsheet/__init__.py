"""Jobs on light-sheet stacks: stripe removal and fusion."""

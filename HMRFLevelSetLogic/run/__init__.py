"""How work is divided: blocks, cohorts and clusters."""
